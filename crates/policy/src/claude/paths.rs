//! The paths in Claude Code's settings. Those of permission rules are gitignore patterns with anchors of their own.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Place, Rule};
use crate::PolicyError;
use crate::pattern::{BareName, PathPattern, characters, escape};

/// Every earlier rule is checked against each `!` rule.
const MAX_EXCEPTIONS: usize = 256;

impl Place<'_> {
    pub(super) fn grants<'a>(&self, rules: impl Iterator<Item = &'a Rule<'a>>) -> Vec<PathPattern> {
        let grant = |rule: &Rule| self.pattern(&self.anchored(&glob(rule.specifier)), BareName::AtRoot, rule.written);
        rules.filter_map(|rule| grant(rule).ok()).collect()
    }

    /// A rule that starts with `!` makes an exception to the relative rules before it.
    pub(super) fn denials<'a>(
        &self,
        rules: impl DoubleEndedIterator<Item = &'a Rule<'a>>,
    ) -> Result<Vec<PathPattern>, PolicyError> {
        let (mut denials, mut exceptions) = (Vec::new(), Arc::new(Vec::new()));
        for rule in rules.rev() {
            match rule.specifier.strip_prefix('!') {
                // Claude Code reads no anchor after a `!`, so these match nothing.
                Some(path) if path.is_empty() || ["./", "~/", "//"].iter().any(|start| path.starts_with(start)) => {}
                Some(_) if exceptions.len() == MAX_EXCEPTIONS => {
                    let problem = format!("it has more than {MAX_EXCEPTIONS} rules that start with `!`");
                    return Err(PolicyError::new(self.origin, problem));
                }
                Some(path) => {
                    let relative = if path.starts_with('/') { format!(".{path}") } else { path.to_owned() };
                    Arc::make_mut(&mut exceptions).push(self.denial(&relative, rule.written)?);
                }
                None => {
                    let mut denial = self.denial(rule.specifier, rule.written)?;
                    if !rule.specifier.starts_with(['/', '~']) {
                        denial.except = exceptions.clone();
                    }
                    denials.push(denial);
                }
            }
        }
        denials.reverse();
        Ok(denials)
    }

    /// What is not a pattern, such as a name with an unclosed `[`, still denies that very path.
    fn denial(&self, path: &str, written: &str) -> Result<PathPattern, PolicyError> {
        let parse = |path: String| self.pattern(&self.anchored(&path), BareName::AnyDepth, written);
        parse(glob(path)).or_else(|_| parse(escape(path))).map(PathPattern::in_any_case)
    }

    pub(super) fn everything(&self, written: &str) -> Result<PathPattern, PolicyError> {
        self.pattern("/", BareName::AtRoot, written)
    }

    pub(super) fn directory(&self, path: &str) -> Option<PathPattern> {
        self.pattern(&escape(path), BareName::AtRoot, "additionalDirectories").ok()
    }

    /// Under `sandbox`, a leading `/` is the top of the file system, and the narrower of two paths decides.
    pub(super) fn sandbox_denials(
        &self,
        key: &str,
        denied: &[String],
        allowed: &[String],
    ) -> Result<Vec<PathPattern>, PolicyError> {
        let parse = |path: &String| {
            let whole = if path.starts_with(['/', '~']) { path.clone() } else { self.below_anchor(path) };
            self.pattern(&whole, BareName::AtRoot, &format!("sandbox.{key} {path:?}"))
        };
        let allowed = allowed.iter().filter_map(|path| parse(path).ok()).filter(PathPattern::is_literal);
        let reopened: Arc<BTreeSet<_>> = Arc::new(allowed.map(|pattern| pattern.base).collect());
        let denial = |path| {
            let mut denial = parse(path)?;
            denial.reopened = reopened.clone();
            Ok(denial)
        };
        denied.iter().map(denial).collect()
    }

    /// In a permission rule, `//` is the top of the file system and `/` is the anchor.
    fn anchored(&self, path: &str) -> String {
        match path.strip_prefix('/') {
            Some(absolute) if absolute.starts_with('/') => absolute.to_owned(),
            Some(below) => self.below_anchor(below),
            None => path.to_owned(),
        }
    }

    fn below_anchor(&self, path: &str) -> String {
        format!("{}/{path}", escape(&self.anchor.to_string_lossy()))
    }

    fn pattern(&self, path: &str, bare: BareName, written: &str) -> Result<PathPattern, PolicyError> {
        PathPattern::parse(path, bare, self.host, self.root, format!("{written} in {}", self.origin))
            .map_err(|problem| PolicyError::new(self.origin, problem))
    }
}

/// A rule's pattern as one of ours. The rule itself escapes a backslash with another, and gitignore has no `{a,b}`.
fn glob(specifier: &str) -> String {
    let mut glob = String::new();
    for (_, letter, is_escaped) in characters(&specifier.replace(r"\\", r"\")) {
        glob.extend((is_escaped || matches!(letter, '{' | '}')).then_some('\\'));
        glob.push(letter);
    }
    glob
}
