//! Ratios that hold on a noisy machine. Criterion times one function after another, seconds apart; these
//! alternate in short slices of CPU time, so that a slow spell hits both sides.

use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 101;

fn cpu_nanos(calls: u32, work: &mut dyn FnMut()) -> f64 {
    let before = clock_gettime(ClockId::ThreadCPUTime);
    (0..calls).for_each(|_| work());
    let spent = clock_gettime(ClockId::ThreadCPUTime) - before;
    (spent.tv_sec as f64 * 1e9 + spent.tv_nsec as f64) / f64::from(calls)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints the median CPU time of each side for one of the `units` in a call, and the median of their ratios.
fn print_ratio(name: &str, units: usize, ours: &mut dyn FnMut(), floor: &mut dyn FnMut()) {
    let calls = (3e6 / cpu_nanos(20, floor).max(cpu_nanos(20, ours))).ceil() as u32;
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| (cpu_nanos(calls, ours), cpu_nanos(calls, floor))));
    let column = |pick: fn(&(f64, f64)) -> f64| median(rounds.iter().map(pick).collect());
    let (ours, floor) = (column(|round| round.0) / units as f64, column(|round| round.1) / units as f64);
    println!(
        "ratio {name}: {:.2} ({ours:.1} ns of CPU against {floor:.1})",
        column(|round| round.0 / round.1)
    );
}

/// Benchmarks `ours` beside its floor with Criterion, and then prints their ratio.
pub(crate) fn compare(
    criterion: &mut criterion::Criterion,
    name: &str,
    units: usize,
    mut ours: impl FnMut(),
    mut floor: impl FnMut(),
) {
    let mut was_chosen = false;
    let mut group = criterion.benchmark_group(name);
    group.throughput(criterion::Throughput::Elements(units as u64));
    group.bench_function("kloop", |bencher| {
        was_chosen = true;
        bencher.iter(&mut ours);
    });
    group.bench_function("floor", |bencher| bencher.iter(&mut floor));
    group.finish();
    if was_chosen {
        print_ratio(name, units, &mut ours, &mut floor);
    }
}
