//! Memory and CPU time, from Linux's `/proc`. Elsewhere every answer is `None`.

use std::fs;
use std::time::Duration;

/// The unit of the times in `/proc`, on every Linux.
const JIFFY: Duration = Duration::from_millis(10);

fn status_bytes(key: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = |line: &str| line.strip_prefix(key)?.trim().strip_suffix(" kB")?.parse::<u64>().ok();
    Some(status.lines().find_map(kib)? * 1024)
}

/// Resident bytes, other than code.
pub fn resident() -> Option<u64> {
    status_bytes("RssAnon:")
}

/// Peak resident bytes.
pub fn peak() -> Option<u64> {
    status_bytes("VmHWM:")
}

/// The CPU time of the running threads whose names start with `prefix`. An unnamed thread has its parent's name.
pub fn threads_cpu(prefix: &str) -> Option<Duration> {
    let threads = fs::read_dir("/proc/self/task").ok()?;
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    Some(stats.filter_map(|stat| jiffies(&stat, prefix)).map(|count| JIFFY * count).sum())
}

/// The CPU time of a process and of its children, whether or not they have ended.
pub fn family_cpu(pid: u32) -> Option<Duration> {
    let with_ended_children = |pid: &str| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
        times.map(|field| field.parse::<u32>().ok()).sum::<Option<u32>>()
    };
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    let running: u32 = children.split_whitespace().filter_map(with_ended_children).sum();
    Some(JIFFY * (with_ended_children(&pid.to_string())? + running))
}

/// User and system time.
fn jiffies(stat: &str, prefix: &str) -> Option<u32> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let times = rest.split_whitespace().skip(11).take(2).map(|field| field.parse::<u32>().ok());
    if name.starts_with(prefix) { times.sum() } else { None }
}

#[cfg(test)]
mod tests {
    use super::jiffies;

    #[test]
    fn a_thread_counts_by_its_name_with_its_user_and_system_time() {
        let stat = "71 (gateway (io)) S 1 70 70 0 -1 4194368 900 0 0 0 120 34 5 6 20 0 9";
        assert_eq!([jiffies(stat, "gateway"), jiffies(stat, "zone")], [Some(154), None]);
    }
}
