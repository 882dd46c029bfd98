import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.time.Instant;
import java.util.*;
import java.util.concurrent.locks.LockSupport;

/** The clocks and the report that ../README.md asks of a driver. */
class Contract {
    /** A tuned setting. PEER_name in the environment overrides it, for sweeps. */
    static int knob(String name, int tuned) {
        return Integer.parseInt(System.getenv().getOrDefault("PEER_" + name, "" + tuned));
    }

    static byte[][] lines(String variable, byte[] otherwise) throws IOException {
        String path = System.getenv(variable);
        return path == null ? new byte[][] {otherwise} : Files.readAllLines(Path.of(path)).stream().map(String::getBytes).toArray(byte[][]::new);
    }

    static final Scanner HARNESS = new Scanner(System.in);

    /** Says that the driver is ready, and returns the line with which the harness lets it go on. */
    static String awaitHarness() {
        System.out.println("ready");
        return HARNESS.nextLine();
    }

    static class Meter {
        static final OperatingSystemMXBean SYSTEM = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        final long startCpu = SYSTEM.getProcessCpuTime(), startWall = System.nanoTime();

        /** The JSON line, with the times if there are any. */
        String report(long records, Long checksum, long[] times) throws IOException {
            double wall = (System.nanoTime() - startWall) / 1e9, cpu = (SYSTEM.getProcessCpuTime() - startCpu) / 1e9;
            String micros = times.length == 0 ? "" : ",\"times_us\":" + Arrays.toString(Arrays.stream(times).map(nanos -> nanos / 1000).toArray());
            var status = List.of(String.join(" ", Files.readAllLines(Path.of("/proc/self/status"))).split("\\s+"));
            return String.format(Locale.ROOT,
                "{\"records\":%d,\"wall_s\":%.6f,\"cpu_s\":%.6f,\"peak_rss_mb\":%.1f,\"threads\":%s,\"checksum\":%s%s}", records, wall, cpu,
                Long.parseLong(status.get(status.indexOf("VmHWM:") + 1)) / 1024.0, status.get(status.indexOf("Threads:") + 1), checksum, micros);
        }
    }

    /** When each record is due, by System.nanoTime. A run that is not paced has no lead-in. */
    record Pace(long start, int leadIn) {
        static final Pace NONE = new Pace(0, 0);
        /** After SLICE records it pauses for GAP_MS, while other drivers have their turn. */
        static final int SLICE = knob("SLICE", Integer.MAX_VALUE), GAP_MS = knob("GAP_MS", 0);

        static Pace agree() {
            long start = Long.parseLong(awaitHarness());
            Instant now = Instant.now();
            return new Pace(System.nanoTime() + start - now.getEpochSecond() * 1_000_000_000 - now.getNano(), knob("RATE", 1000));
        }

        long lateness(long number) {
            return System.nanoTime() - start - (number * 1000 / leadIn + number / SLICE * GAP_MS) * 1_000_000;
        }

        void await(long number) {
            while (lateness(number) < 0) LockSupport.parkNanos(-lateness(number));
        }
    }

    /** Counts consumed records, and sums each value's length and first byte. */
    static class Tally {
        final Pace pace;
        final int wanted, watched;
        final long[] delays;
        int seen;
        long checksum;
        Meter meter = new Meter();

        Tally(int records, Pace pace, boolean isInGroup) {
            this.pace = pace;
            wanted = pace.leadIn + records;
            watched = pace.leadIn > 0 ? wanted : isInGroup ? 1 : 0;
            delays = new long[pace.leadIn > 0 ? records : 0];
        }

        void touch(ByteBuffer value) {
            if (seen < watched) {
                if (seen == pace.leadIn) meter = new Meter();
                if (pace.leadIn > 0 && seen >= pace.leadIn) delays[seen - pace.leadIn] = pace.lateness(seen);
            }
            seen++;
            checksum += value.remaining() + value.get(value.position());
        }

        String report() throws IOException {
            return meter.report(seen - pace.leadIn, checksum, delays);
        }
    }
}
