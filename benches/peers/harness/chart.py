"""Draws CPU for each record as a share of the best peer's."""
from .measure import Sample
from .report import CPU_ROWS, best_peer, costs, ratio

LEFT, SCALE, TOP, ROW, WIDTH = 170, 380, 56, 20, 780
WIDEST: float = 1.2


def svg(samples: list[Sample]) -> str:
    rows = [(row, figures) for row in CPU_ROWS if ratio(figures := costs(samples, row), best_peer(figures))]
    bottom = TOP + ROW * len(rows)
    shapes = [f'<rect width="{WIDTH}" height="{bottom + 12}" fill="#fff"/>',
              '<text x="12" y="22" font-size="14">kloop\'s CPU for each record, as a share of the best peer\'s. A tick marks the floor.</text>',
              f'<text x="{LEFT + SCALE}" y="{TOP - 10}" text-anchor="middle">best peer</text>',
              f'<path d="M{LEFT + SCALE} {TOP - 6}V{bottom}" stroke="#888"/>']
    for index, (row, figures) in enumerate(rows):
        peer, y = best_peer(figures), TOP + ROW * index
        share = figures["kloop"] / figures[peer]
        colour = "#2a7ab0" if share < 1 else "#c8553d"
        shapes += [f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{row}</text>',
                   f'<rect x="{LEFT}" y="{y + 1}" width="{min(share, WIDEST) * SCALE:.0f}" height="14" fill="{colour}"/>',
                   f'<text x="{LEFT + WIDEST * SCALE + 8:.0f}" y="{y + 12}">{share:.2f} of {peer}</text>']
        if "floor" in figures:
            shapes.append(f'<path d="M{LEFT + min(figures["floor"] / figures[peer], WIDEST) * SCALE:.0f} {y - 1}v18" stroke="#111" stroke-width="2"/>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" font-family="sans-serif" font-size="12">'
    return "\n".join([head, *shapes, "</svg>\n"])
