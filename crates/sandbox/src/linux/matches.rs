//! Turns a set of system calls, and conditions on their arguments, into a seccomp program.

use std::collections::BTreeMap;
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JA, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_W};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp as Op, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use syscalls::Sysno;

use crate::error::{During, Result, Step};

const MOST_IN_A_ROW: usize = 16;

/// Names that this architecture lacks are skipped.
pub(super) fn named(calls: &str) -> impl Iterator<Item = Sysno> {
    calls.split_whitespace().filter_map(|name| name.parse().ok())
}

/// The calls that a filter matches. A call matches if any of its rules does, or always if it has none.
#[derive(Default)]
pub(super) struct Matches(BTreeMap<i64, Vec<SeccompRule>>);

impl Matches {
    pub fn always(&mut self, calls: impl IntoIterator<Item = Sysno>) {
        self.0.extend(calls.into_iter().map(|call| (call.id().into(), Vec::new())));
    }

    /// All the conditions must hold. They compare 32 bits, as the kernel does for these arguments (CVE-2019-10063).
    pub fn when(&mut self, call: Sysno, conditions: &[(u8, Op, u64)]) -> Result<()> {
        let compare = |(index, op, value): &(u8, Op, u64)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), *value)
        };
        let rule = conditions.iter().map(compare).collect::<std::result::Result<_, _>>().and_then(SeccompRule::new);
        self.0.entry(call.id().into()).or_default().push(rule.during(Step::Seccomp)?);
        Ok(())
    }

    pub fn never(&mut self, call: Sysno) {
        self.0.remove(&call.id().into());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// seccompiler tries the calls one by one, which every open would pay for. So a binary search on the call's number
    /// leads to one of many short filters. Each is whole: it checks the architecture, and ends with a verdict.
    pub fn compile(mut self, matched: SeccompAction, otherwise: SeccompAction) -> Result<BpfProgram> {
        let Some(middle) = self.0.keys().nth(self.0.len() / 2).copied().filter(|_| self.0.len() > MOST_IN_A_ROW) else {
            let architecture = std::env::consts::ARCH.try_into().during(Step::Seccomp)?;
            let filter = SeccompFilter::new(self.0, otherwise, matched, architecture).during(Step::Seccomp)?;
            return BpfProgram::try_from(filter).during(Step::Seccomp);
        };
        let upper = Self(self.0.split_off(&middle)).compile(matched.clone(), otherwise.clone())?;
        let lower = self.compile(matched, otherwise)?;
        let instruction = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
        let choice = vec![
            instruction(BPF_LD | BPF_W | BPF_ABS, offset_of!(libc::seccomp_data, nr) as u32, 0),
            instruction(BPF_JMP | BPF_JGE | BPF_K, middle as u32, 1),
            instruction(BPF_JMP | BPF_JA, lower.len() as u32, 0),
        ];
        Ok([choice, lower, upper].concat())
    }

    pub fn install(self, matched: SeccompAction, otherwise: SeccompAction) -> Result<()> {
        seccompiler::apply_filter(&self.compile(matched, otherwise)?).during(Step::Seccomp)
    }

    pub fn refuse_with(self, errno: i32) -> Result<()> {
        self.install(SeccompAction::Errno(errno.cast_unsigned()), SeccompAction::Allow)
    }
}

#[cfg(test)]
mod tests {
    use libc::{BPF_JEQ, BPF_RET, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_LOG};

    use super::*;

    /// The program's verdict, and how many steps it took. `data` is the call's number and its architecture.
    fn run(program: &[sock_filter], data: [u32; 2]) -> (u32, usize) {
        let (mut at, mut loaded, mut steps) = (0, 0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program[at];
            let branch = |holds| usize::from(if holds { jt } else { jf });
            match u32::from(code) {
                code if code == BPF_RET | BPF_K => return (k, steps),
                code if code == BPF_LD | BPF_W | BPF_ABS => loaded = data[k as usize / 4],
                code if code == BPF_JMP | BPF_JA => at += k as usize,
                code if code == BPF_JMP | BPF_JEQ | BPF_K => at += branch(loaded == k),
                code if code == BPF_JMP | BPF_JGE | BPF_K => at += branch(loaded >= k),
                code => panic!("{code:#x} is not an instruction that is known here"),
            }
            (at, steps) = (at + 1, steps + 1);
        }
    }

    #[test]
    fn every_number_gets_its_own_verdict_in_a_few_steps() {
        let compile = |calls: &[Sysno]| {
            let mut matches = Matches::default();
            matches.always(calls.iter().copied());
            matches.compile(SeccompAction::Allow, SeccompAction::Log).unwrap()
        };
        let listed: Vec<_> = (0..500).filter(|number| number % 3 > 0).filter_map(Sysno::new).collect();
        let (program, architecture, x32) = (compile(&listed), compile(&[])[1].k, 0x4000_0000);
        for number in (0..600).chain(x32..x32 + 600).chain([u32::MAX]) {
            let is_listed = listed.iter().any(|call| call.id().cast_unsigned() == number);
            let (verdict, steps) = run(&program, [number, architecture]);
            assert_eq!(verdict, if is_listed { SECCOMP_RET_ALLOW } else { SECCOMP_RET_LOG }, "{number}");
            assert!(steps < 60, "{number} took {steps} steps");
            assert_eq!(run(&program, [number, architecture ^ 1]).0, SECCOMP_RET_KILL_PROCESS);
        }
    }
}
