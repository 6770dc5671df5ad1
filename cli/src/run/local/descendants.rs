//! Ends everything below a process that adopts orphans, whatever group or session it has moved to.

use std::fs;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};

/// Kills children until none is left; each death hands us the next generation.
pub fn kill_all(spared_session: Option<Pid>) {
    loop {
        let mut children = children(spared_session);
        children.retain(|&child| kill_process(child, Signal::KILL).is_ok());
        if children.is_empty() {
            return;
        }
        for child in children {
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
        }
    }
}

/// A child's pid cannot be reused before we reap it, so each of these is safe to signal.
fn children(spared_session: Option<Pid>) -> Vec<Pid> {
    let own_pid = getpid();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything. State, parent, group and session follow it.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let field = |index| Pid::from_raw(fields.split_whitespace().nth(index)?.parse().ok()?);
        let is_spared = spared_session.is_some() && field(3) == spared_session;
        (field(1)? == own_pid && !is_spared).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
