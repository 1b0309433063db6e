//! Lists the simple commands of a shell script, wherever they are nested.

use brush_parser::ast::{
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound, CompoundList, ExtendedTestExpr as Test,
    IoFileRedirectKind as Direction, IoFileRedirectTarget as Target, IoRedirect, RedirectList, SeparatorOperator,
    SimpleCommand,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, parse_tokens, uncached_tokenize_str, unquote_str};

use super::bounds::{TOO_DEEP, check_depth, check_expansions, contained};
use super::documents::{PLACEHOLDER, without_inert_documents};

/// Of scripts inside scripts.
const MAX_NESTING: usize = 16;

type Walked = Result<(), String>;

#[derive(Debug, Default)]
pub struct ShellCommand {
    /// Without quotes, redirections and leading assignments.
    pub words: Vec<String>,
    pub input_file: Option<String>,
    pub output_file: Option<String>,
    /// Its output goes to a pipe, or it runs in the background.
    pub is_diverted: bool,
    /// The shell would expand one of its words.
    pub has_expansion: bool,
    /// It lies in a substitution or in a function's body, so it is no step of the script itself.
    pub is_inner: bool,
}

impl ShellCommand {
    pub fn program(&self) -> &str {
        self.words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.words.iter().skip(1).map(String::as_str)
    }

    /// The arguments that are not flags.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        self.arguments().filter(|word| !word.starts_with('-'))
    }

    pub fn prints(&self) -> bool {
        !self.is_diverted && self.output_file.is_none()
    }
}

/// The error says why the script cannot be read.
pub fn shell_commands(script: &str) -> Result<Vec<ShellCommand>, String> {
    commands(script, 0)
}

/// `depth` counts the scripts that this one lies in.
pub(super) fn commands(script: &str, depth: usize) -> Result<Vec<ShellCommand>, String> {
    let confirmed = without_inert_documents(script).and_then(|emptied| {
        walk(&emptied, depth).ok().filter(|walker| walker.placeholders == emptied.matches(PLACEHOLDER).count())
    });
    confirmed.map_or_else(|| walk(script, depth), Ok).map(|walker| walker.found)
}

fn walk(script: &str, depth: usize) -> Result<Walker, String> {
    contained(script, move |script| {
        let mut walker = Walker { options: ParserOptions::default(), depth, found: vec![], placeholders: 0 };
        walker.script(script)?;
        Ok(walker)
    })
}

struct Walker {
    options: ParserOptions,
    depth: usize,
    found: Vec<ShellCommand>,
    /// Those that proved to be the text of a here-document.
    placeholders: usize,
}

impl Walker {
    fn nested(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        if self.depth >= MAX_NESTING {
            return Err(TOO_DEEP.into());
        }
        self.depth += 1;
        walk(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Walks a part, and changes each command that it holds.
    fn marking(&mut self, walk: impl FnOnce(&mut Self) -> Walked, mark: impl Fn(&mut ShellCommand)) -> Walked {
        let first = self.found.len();
        walk(self)?;
        self.found[first..].iter_mut().for_each(mark);
        Ok(())
    }

    fn inner(&mut self, walk: impl FnOnce(&mut Self) -> Walked) -> Walked {
        self.marking(walk, |command| command.is_inner = true)
    }

    fn script(&mut self, script: &str) -> Walked {
        self.nested(|walker| {
            let tokens = uncached_tokenize_str(script, &walker.options.tokenizer_options())
                .map_err(|error| error.to_string())?;
            check_depth(&tokens)?;
            let program = parse_tokens(&tokens, &walker.options).map_err(|error| error.to_string())?;
            program.complete_commands.iter().try_for_each(|list| walker.list(list))
        })
    }

    fn list(&mut self, list: &CompoundList) -> Walked {
        for item in &list.0 {
            let is_in_background = matches!(item.1, SeparatorOperator::Async);
            for (_, pipeline) in item.0.iter() {
                for (at, command) in pipeline.seq.iter().enumerate() {
                    let is_diverted = is_in_background || at + 1 < pipeline.seq.len();
                    self.marking(|walker| walker.command(command), |found| found.is_diverted |= is_diverted)?;
                }
            }
        }
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Walked {
        let first = self.found.len();
        let redirects = match command {
            Command::Simple(simple) => return self.simple(simple),
            Command::Compound(compound, redirects) => self.compound(compound).map(|()| redirects),
            Command::Function(function) => {
                self.inner(|walker| walker.compound(&function.body.0)).map(|()| &function.body.1)
            }
            Command::ExtendedTest(test, redirects) => self.test(&test.expr).map(|()| redirects),
        }?;
        let mut redirects = redirects.iter().flat_map(|RedirectList(all)| all);
        if let Some(file) = redirects.clone().filter_map(output_file).next_back() {
            let undirected = self.found[first..].iter_mut().filter(|command| command.output_file.is_none());
            undirected.for_each(|command| command.output_file = Some(file.clone()));
        }
        redirects.try_for_each(|redirect| self.redirect(redirect))
    }

    fn compound(&mut self, compound: &Compound) -> Walked {
        match compound {
            Compound::Arithmetic(sum) => self.text(&sum.expr.value),
            Compound::ArithmeticForClause(clause) => self.list(&clause.body.list),
            Compound::BraceGroup(group) => self.list(&group.list),
            Compound::Subshell(subshell) => self.list(&subshell.list),
            Compound::ForClause(clause) => {
                clause.values.iter().flatten().try_for_each(|value| self.word(&value.value))?;
                self.list(&clause.body.list)
            }
            Compound::CaseClause(clause) => {
                self.word(&clause.value.value)?;
                clause.cases.iter().filter_map(|case| case.cmd.as_ref()).try_for_each(|list| self.list(list))
            }
            Compound::IfClause(clause) => {
                let others =
                    clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).try_for_each(|list| self.list(list))
            }
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                self.list(&clause.0)?;
                self.list(&clause.1.list)
            }
            Compound::Coprocess(coprocess) => self.command(&coprocess.body),
        }
    }

    fn test(&mut self, test: &Test) -> Walked {
        match test {
            Test::And(left, right) | Test::Or(left, right) => self.test(left).and_then(|()| self.test(right)),
            Test::Not(inner) | Test::Parenthesized(inner) => self.test(inner),
            Test::UnaryTest(_, operand) => self.word(&operand.value),
            Test::BinaryTest(_, left, right) => self.word(&left.value).and_then(|()| self.word(&right.value)),
        }
    }

    fn simple(&mut self, command: &SimpleCommand) -> Walked {
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let items = prefix.chain(suffix.clone());
        for item in items.clone() {
            match item {
                Item::IoRedirect(redirect) => self.redirect(redirect),
                Item::Word(word) | Item::AssignmentWord(_, word) => self.word(&word.value),
                Item::ProcessSubstitution(_, subshell) => self.inner(|walker| walker.list(&subshell.list)),
            }?;
        }
        command.word_or_name.iter().try_for_each(|name| self.word(&name.value))?;
        let arguments = suffix.filter_map(|item| match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => Some(word),
            _ => None,
        });
        let words = command.word_or_name.iter().chain(arguments).map(|word| word.value.as_str());
        let redirects =
            items.filter_map(|item| if let Item::IoRedirect(redirect) = item { Some(redirect) } else { None });
        let found = ShellCommand {
            words: words.clone().map(unquote_str).collect(),
            input_file: redirects.clone().filter_map(input_file).next_back(),
            output_file: redirects.filter_map(output_file).next_back(),
            has_expansion: words.into_iter().any(|word| !word.starts_with('\'') && word.contains(['$', '`', '*'])),
            ..ShellCommand::default()
        };
        self.found.extend(Some(found).filter(|found| !found.words.is_empty() || found.output_file.is_some()));
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Walked {
        match redirect {
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                self.inner(|walker| walker.list(&subshell.list))
            }
            IoRedirect::File(_, _, Target::Filename(word) | Target::Duplicate(word))
            | IoRedirect::HereString(_, word)
            | IoRedirect::OutputAndError(word, _) => self.word(&word.value),
            IoRedirect::HereDocument(_, document) if document.doc.value == PLACEHOLDER => {
                self.placeholders += 1;
                Ok(())
            }
            IoRedirect::HereDocument(_, document) if document.requires_expansion => self.text(&document.doc.value),
            IoRedirect::File(_, _, Target::Fd(_)) | IoRedirect::HereDocument(..) => Ok(()),
        }
    }

    fn word(&mut self, word: &str) -> Walked {
        if !has_substitution(word) {
            return Ok(());
        }
        check_expansions(word)?;
        self.pieces(word, &word::parse(word, &self.options).map_err(|error| error.to_string())?)
    }

    /// Text in which quotes are ordinary characters and substitutions still run.
    fn text(&mut self, text: &str) -> Walked {
        if !has_substitution(text) {
            return Ok(());
        }
        check_expansions(text)?;
        self.nested(|walker| {
            walker.pieces(text, &word::parse_heredoc(text, &walker.options).map_err(|error| error.to_string())?)
        })
    }

    fn pieces(&mut self, source: &str, pieces: &[WordPieceWithSource]) -> Walked {
        pieces.iter().try_for_each(|piece| match &piece.piece {
            WordPiece::CommandSubstitution(script) | WordPiece::BackquotedCommandSubstitution(script) => {
                self.inner(|walker| walker.script(script))
            }
            WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                self.pieces(source, inner)
            }
            WordPiece::ArithmeticExpression(sum) => self.text(&sum.value),
            WordPiece::ParameterExpansion(_) => {
                self.text(source.get(piece.start_index + 1..piece.end_index).unwrap_or(""))
            }
            _ => Ok(()),
        })
    }
}

fn input_file(redirect: &IoRedirect) -> Option<String> {
    let IoRedirect::File(None | Some(0), Direction::Read, Target::Filename(file)) = redirect else { return None };
    Some(unquote_str(&file.value))
}

fn output_file(redirect: &IoRedirect) -> Option<String> {
    match redirect {
        IoRedirect::File(
            None | Some(1),
            Direction::Write | Direction::Append | Direction::Clobber,
            Target::Filename(file),
        )
        | IoRedirect::OutputAndError(file, _) => Some(unquote_str(&file.value)),
        _ => None,
    }
}

fn has_substitution(text: &str) -> bool {
    text.contains("$(") || text.contains('`')
}
