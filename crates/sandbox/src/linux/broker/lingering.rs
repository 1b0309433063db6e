//! Stays awake for a moment after handing over a descriptor.
//!
//! The kernel wakes that caller on another processor, and being woken from there in turn takes longer than a program
//! that opens many files needs for its next call.

use std::time::{Duration, Instant};

const MOMENT: Duration = Duration::from_micros(60);
const MOST_SKIPPED: u32 = 255;

/// Each wait in vain doubles the number that are skipped, so a busy or single processor loses next to nothing.
#[derive(Default)]
pub(super) struct Lingering {
    to_skip: u32,
    penalty: u32,
}

impl Lingering {
    pub fn until(&mut self, has_call: impl Fn() -> bool) {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return;
        }
        if has_call() {
            return;
        }
        let began = Instant::now();
        while !has_call() {
            if began.elapsed() > MOMENT {
                *self = Self { to_skip: self.penalty, penalty: MOST_SKIPPED.min(2 * self.penalty + 1) };
                return;
            }
        }
        self.penalty = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn waits_in_vain_grow_rare_and_one_that_pays_brings_them_back() {
        let mut lingering = Lingering::default();
        let mut waits_of = |answers: usize, looks_needed: u32| {
            let waited = |_: &usize| {
                let looks = Cell::new(0);
                lingering.until(|| looks.replace(looks.get() + 1) >= looks_needed);
                looks.get() > 0
            };
            (0..answers).filter(waited).count()
        };
        assert!(waits_of(2000, u32::MAX) < 20);
        assert!(waits_of(2000, 1) > 1700);
    }
}
