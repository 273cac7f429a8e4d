//! Ctrl-C.

use crate::error::Result;
use crate::run::Canceller;

/// From now on, Ctrl-C or `kill` removes the run's unfinished outputs and ends the process, with
/// the shell's status for that signal. A thread of its own does it, since the run may be blocked
/// on a pipe.
#[cfg(unix)]
pub(super) fn cancel_and_exit(canceller: Canceller) -> Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("interrupt".into()).spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // Held until the exit, so that the cancelled run cannot report an error first.
            let _stderr = std::io::stderr().lock();
            canceller.cancel();
            super::progress::erase();
            super::say(None, "Interrupted. Unfinished outputs were removed.");
            std::process::exit(128 + signal);
        }
    })?;
    Ok(())
}

#[cfg(not(unix))]
pub(super) fn cancel_and_exit(_: Canceller) -> Result<()> {
    Ok(())
}
