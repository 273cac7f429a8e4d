//! The least `--grace` for an operator whose input depends on the grace.
//!
//! After a join, more grace lets older rows through, and those may be late here. So the count can
//! rise as well as fall, and bisection alone could pass the answer by. The search first finds a
//! grace that is enough while one millisecond less is not, and then rules out everything below.
//! One trial rules out a whole range: its rows still come under more grace, and are late until
//! there is as much as they need.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

/// What one trial says of one goal.
#[derive(Debug, Clone, Copy)]
pub(super) struct Verdict {
    pub is_enough: bool,
    /// The least grace that would meet the goal if the operator's input stayed as it was.
    pub hint_ms: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    /// These are needed for any answer.
    Try(Vec<i64>),
    /// This is enough and one millisecond less is not. Trying the others would rule out the rest.
    Confirm(i64, Vec<i64>),
    Found(i64),
}

/// The most graces that one round spreads over an unexplored range.
const SPREAD: i64 = 3;

/// `trials` must include a grace of zero.
pub(super) fn next(trials: &BTreeMap<i64, Verdict>) -> Next {
    let enough = trials.iter().find(|(_, verdict)| verdict.is_enough);
    let below = || trials.range(..enough.map_or(i64::MAX, |(&grace, _)| grace));
    let Some((&low, failed)) = below().next_back() else { return Next::Found(0) };
    let Some((&high, passed)) = enough else {
        let hint = failed.hint_ms.max(low + 1);
        let further = [4, 64, 4096].map(|times| hint.saturating_mul(times));
        return Next::Try(
            [hint - 1, hint].into_iter().chain(further).filter(|&grace| grace > low).collect(),
        );
    };
    if high - low > 1 {
        let hinted = [failed.hint_ms, passed.hint_ms].into_iter().flat_map(|hint| [hint - 1, hint]);
        let graces = hinted.chain(spread(low..high)).filter(|&grace| low < grace && grace < high);
        return Next::Try(graces.sorted().dedup().collect());
    }
    let (mut ruled_out, mut graces) = (0, Vec::new());
    for (&grace, verdict) in below() {
        if grace > ruled_out {
            graces.extend([ruled_out].into_iter().chain(spread(ruled_out..grace)).dedup());
        }
        ruled_out = ruled_out.max(verdict.hint_ms).max(grace + 1);
    }
    if graces.is_empty() { Next::Found(high) } else { Next::Confirm(high, graces) }
}

fn spread(range: Range<i64>) -> impl Iterator<Item = i64> {
    let length = i128::from(range.end - range.start);
    (1..=SPREAD)
        .map(move |part| range.start + (length * i128::from(part) / i128::from(SPREAD + 1)) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row reaches the operator from the first grace on, and needs the second.
    fn search(rows: &[(i64, i64)], first: &[i64]) -> i64 {
        let trial = |grace: i64| {
            let needs = rows.iter().filter(|row| row.0 <= grace).map(|row| row.1);
            let hint_ms = needs.max().unwrap_or(0);
            (grace, Verdict { is_enough: hint_ms <= grace, hint_ms })
        };
        let mut trials: BTreeMap<_, _> = first.iter().copied().map(trial).collect();
        loop {
            match next(&trials) {
                Next::Found(grace) => return grace,
                Next::Try(graces) | Next::Confirm(_, graces) => {
                    trials.extend(graces.into_iter().map(trial))
                }
            }
        }
    }

    #[test]
    fn finds_a_grace_that_is_enough_below_one_that_is_not() {
        assert_eq!(search(&[(0, 5), (10, 100)], &[0, 15, 1000]), 5);
    }

    #[test]
    fn follows_a_need_that_grows_with_the_grace() {
        let rows: Vec<_> = (0..50).map(|n| (n * 10, n * 10 + 11)).collect();
        assert_eq!(search(&rows, &[0]), 501);
    }
}
