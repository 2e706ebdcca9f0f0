//! The container's CPU and memory, from cgroup v1 or v2. A limit may be set on any ancestor.

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use jettison_core::pressure::CpuUse;

/// Version 1 writes "no limit" as a number near 2^63.
const NO_LIMIT: f64 = 1e18;

/// The text of `/proc/self/cgroup` and `/proc/self/mountinfo`.
pub(super) struct Cgroups {
    memberships: String,
    mounts: String,
}

impl Cgroups {
    pub(super) fn own() -> io::Result<Self> {
        let read = |path| {
            fs::read_to_string(path).map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
        };
        Ok(Self { memberships: read("/proc/self/cgroup")?, mounts: read("/proc/self/mountinfo")? })
    }

    /// The process's folder for a controller, and then each visible ancestor.
    fn folders(&self, controller: &str) -> io::Result<Vec<PathBuf>> {
        self.folders_in("cgroup", controller).or_else(|| self.folders_in("cgroup2", "")).ok_or_else(|| {
            io::Error::new(io::ErrorKind::NotFound, format!("no cgroup for {controller} is mounted"))
        })
    }

    fn folders_in(&self, filesystem: &str, controller: &str) -> Option<Vec<PathBuf>> {
        let names = |list: &str| list.split(',').any(|name| name == controller);
        let own = self.memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            names(controllers).then_some(Path::new(path))
        })?;
        self.mounts.lines().find_map(|line| {
            let (mount, source) = line.split_once(" - ")?;
            let (mut mount, mut source) = (mount.split(' '), source.split(' '));
            if source.next()? != filesystem || !(controller.is_empty() || names(source.nth(1)?)) {
                return None;
            }
            let (root, point) = (mount.nth(3)?, Path::new(mount.next()?));
            Some(own.strip_prefix(root).ok()?.ancestors().map(|path| point.join(path)).collect())
        })
    }
}

fn number(folder: &Path, file: &str) -> Option<f64> {
    fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()
}

fn field(table: &str, key: &str) -> Option<f64> {
    table.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

pub(super) struct Memory(Vec<PathBuf>);

impl Memory {
    pub(super) fn find(cgroups: &Cgroups) -> io::Result<Self> {
        cgroups.folders("memory").map(Self)
    }

    /// The share of the tightest limit that cannot be reclaimed. Limits are read anew, as they can change.
    pub(super) fn read(&self) -> Option<f64> {
        self.0.iter().filter_map(|folder| Self::share(folder)).reduce(f64::max)
    }

    fn share(folder: &Path) -> Option<f64> {
        let limits = ["memory.max", "memory.high", "memory.limit_in_bytes"];
        let limit = limits.iter().filter_map(|file| number(folder, file)).reduce(f64::min);
        let limit = limit.filter(|limit| (1.0..NO_LIMIT).contains(limit))?;
        let used = number(folder, "memory.current").or_else(|| number(folder, "memory.usage_in_bytes"))?;
        let stat = fs::read_to_string(folder.join("memory.stat")).ok()?;
        // Shared memory and tmpfs, which cannot be dropped, are on neither file list.
        let reclaimable = ["inactive_file", "active_file", "slab_reclaimable"]
            .map(|key| field(&stat, &format!("total_{key}")).or_else(|| field(&stat, key)).unwrap_or(0.0));
        Some((used - reclaimable.iter().sum::<f64>()).max(0.0) / limit)
    }
}

pub(super) struct Cpu {
    limits: Vec<PathBuf>,
    usage: Vec<PathBuf>,
    /// What the process may use when there is no quota.
    cores: f64,
    last: Option<Totals>,
}

#[derive(Clone, Copy)]
struct Totals {
    at: Instant,
    seconds: f64,
    throttled_periods: f64,
}

impl Cpu {
    pub(super) fn find(cgroups: &Cgroups) -> io::Result<Self> {
        let cores = std::thread::available_parallelism()?.get() as f64;
        Ok(Self { limits: cgroups.folders("cpu")?, usage: cgroups.folders("cpuacct")?, cores, last: None })
    }

    /// The use since the last call.
    pub(super) fn read(&mut self, at: Instant) -> Option<CpuUse> {
        let quotas = self.limits.iter().enumerate().filter_map(|(up, folder)| Some((up, quota(folder)?)));
        let (up, cores) = quotas.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, self.cores));
        let stat = fs::read_to_string(self.limits.get(up)?.join("cpu.stat")).unwrap_or_default();
        let seconds = match field(&stat, "usage_usec") {
            Some(micros) => micros / 1e6,
            None => number(self.usage.get(up)?, "cpuacct.usage")? / 1e9,
        };
        let totals = Totals { at, seconds, throttled_periods: field(&stat, "nr_throttled").unwrap_or(0.0) };
        let last = self.last.replace(totals)?;
        Some(CpuUse {
            share: (seconds - last.seconds) / (at - last.at).as_secs_f64() / cores,
            held_up: totals.throttled_periods > last.throttled_periods,
        })
    }
}

/// In cores.
fn quota(folder: &Path) -> Option<f64> {
    let (quota, period): (f64, f64) = match fs::read_to_string(folder.join("cpu.max")) {
        Ok(text) => {
            let (quota, period) = text.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        }
        Err(_) => (number(folder, "cpu.cfs_quota_us")?, number(folder, "cpu.cfs_period_us")?),
    };
    (quota > 0.0).then_some(quota / period)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    struct Tree(PathBuf);

    impl Tree {
        fn new(files: &[(&str, &str)]) -> Self {
            let tree = Self(std::env::temp_dir().join(format!("jettison-cgroup-{}", fastrand::u64(..))));
            tree.write(files);
            tree
        }

        fn write(&self, files: &[(&str, &str)]) {
            for (name, text) in files {
                let path = self.0.join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
        }

        fn cgroups(&self, memberships: &str, mounts: &str) -> Cgroups {
            Cgroups { memberships: memberships.into(), mounts: mounts.replace('@', self.0.to_str().unwrap()) }
        }

        /// The share and the throttling over one second in which these files change.
        fn cpu_use(&self, cgroups: &Cgroups, changes: &[(&str, &str)]) -> (f64, bool) {
            let (mut cpu, start) = (Cpu::find(cgroups).unwrap(), Instant::now());
            assert!(cpu.read(start).is_none());
            self.write(changes);
            cpu.read(start + Duration::from_secs(1)).map(|used| (used.share, used.held_up)).unwrap()
        }
    }

    impl Drop for Tree {
        fn drop(&mut self) {
            fs::remove_dir_all(&self.0).unwrap();
        }
    }

    #[test]
    fn version_2_with_limits_on_an_ancestor() {
        let tree = Tree::new(&[
            ("pod/app/memory.max", "max\n"),
            ("pod/app/cpu.max", "max 100000\n"),
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "990\n"),
            ("pod/memory.stat", "file 600\nshmem 110\ninactive_file 300\nactive_file 190\n"),
            ("pod/cpu.max", "50000 100000\n"),
            ("pod/cpu.stat", "usage_usec 0\nnr_throttled 7\n"),
        ]);
        let cgroups = tree.cgroups("0::/pod/app\n", "30 20 0:26 / @ rw shared:4 - cgroup2 cgroup2 rw\n");
        assert_eq!(Memory::find(&cgroups).unwrap().read(), Some(0.5));
        let changes = [("pod/cpu.stat", "usage_usec 500000\nnr_throttled 17\n")];
        assert_eq!(tree.cpu_use(&cgroups, &changes), (1.0, true));
    }

    #[test]
    fn version_1_mounted_at_the_container() {
        let tree = Tree::new(&[
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "1000\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 50\n"),
            ("cpu/cpu.cfs_quota_us", "200000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/cpu.stat", "nr_throttled 3\n"),
            ("cpu/cpuacct.usage", "0\n"),
        ]);
        let cgroups = tree.cgroups(
            "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/\n",
            "1 0 0:1 / @/unified rw - cgroup2 cgroup2 rw\n\
             2 0 0:2 /docker/a @/memory rw - cgroup cgroup rw,memory\n\
             3 0 0:3 /docker/a @/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
        );
        assert_eq!(Memory::find(&cgroups).unwrap().read(), Some(0.75));
        assert_eq!(tree.cpu_use(&cgroups, &[("cpu/cpuacct.usage", "1000000000\n")]), (0.5, false));
        tree.write(&[("memory/memory.limit_in_bytes", "9223372036854771712\n")]);
        assert_eq!(Memory::find(&cgroups).unwrap().read(), None);
    }
}
