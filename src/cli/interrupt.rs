//! Ctrl-C.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;
use crate::run::{Canceller, Follow};

/// The shell's query, if one is running, and how often Ctrl-C has been pressed for it.
pub(super) type Running = Arc<Mutex<Option<(Canceller, u8)>>>;

/// From now on, Ctrl-C, `kill` or a closed terminal removes the run's unfinished outputs and ends
/// the process, with the shell's status for that signal. A thread of its own does it, since the run
/// may be blocked on a pipe.
pub(super) fn cancel_and_exit(canceller: Canceller) -> Result<()> {
    stop_or_cancel(None, canceller, false)
}

/// The same, except that the first signal only stops a run that follows.
#[cfg(unix)]
pub(super) fn stop_or_cancel(
    follow: Option<Follow>,
    canceller: Canceller,
    has_state: bool,
) -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    let hangup = is_fatal(SIGHUP).then_some(SIGHUP);
    let mut signals = signal_hook::iterator::Signals::new(hangup.iter().chain(&[SIGINT, SIGTERM]))?;
    std::thread::Builder::new().name("interrupt".into()).spawn(move || {
        if let Some(follow) = follow {
            signals.forever().next();
            follow.stop();
        }
        if let Some(signal) = signals.forever().next() {
            // Held until the exit, so that the cancelled run cannot report an error first.
            let _stderr = std::io::stderr().lock();
            canceller.cancel();
            super::progress::erase();
            let outcome = match has_state {
                true => "The same command continues from the last checkpoint.",
                false => "Unfinished outputs were removed.",
            };
            super::say(None, &format!("Interrupted. {outcome}"));
            std::process::exit(128 + signal);
        }
    })?;
    Ok(())
}

/// Whether `signal` is known not to be ignored. A handler would undo `nohup`.
#[cfg(unix)]
fn is_fatal(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
    ignored.is_some_and(|ignored| ignored & 1 << (signal - 1) == 0)
}

/// From now on, Ctrl-C cancels the query in `running`. One that is stuck on its input cannot stop,
/// so a third Ctrl-C for it ends the process.
#[cfg(unix)]
pub(super) fn cancel_queries(running: Running) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGINT])?;
    std::thread::Builder::new().name("interrupt".into()).spawn(move || {
        for signal in signals.forever() {
            let Some((canceller, presses)) = &mut *running.lock() else { continue };
            canceller.cancel();
            *presses += 1;
            match presses {
                1 => {}
                2 => super::say(
                    None,
                    "\nThe query is waiting for its input. Ctrl-C again leaves the shell.",
                ),
                _ => std::process::exit(128 + signal),
            }
        }
    })?;
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn cancel_queries(_: Running) -> Result<()> {
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn stop_or_cancel(_: Option<Follow>, _: Canceller, _: bool) -> Result<()> {
    Ok(())
}
