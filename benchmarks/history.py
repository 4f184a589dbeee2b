"""Times one further day on a short history and on one ten times as long, and the source's scan by itself."""

from statistics import median

from benchmarks.harness import SELECT_MARTS, demo_home

REPEATS = 3


def main() -> None:
    print(f"{'days':>6}{'first load':>12}{'peak':>9}{'a day':>9}{'scan':>8}{'the rest':>10}")
    for days in (60, 600):
        with demo_home(days, 1400) as home:
            first = home.dwh("sync", *SELECT_MARTS)
            further = []
            for _ in range(REPEATS):
                home.advance()
                home.settle()
                further.append(home.dwh("sync", *SELECT_MARTS).seconds)
            # With nothing changed, a sync is the start of the command and the scan of the source.
            day, scan = median(further), median(home.dwh("sync", *SELECT_MARTS).seconds for _ in range(REPEATS))
        print(f"{days:6}{first.seconds:11.1f}s{first.peak_mb:6.0f} MB{day:8.1f}s{scan:7.1f}s{day - scan:9.1f}s")


if __name__ == "__main__":
    main()
