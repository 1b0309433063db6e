//! Lists the simple commands of a shell script, wherever they are nested.

use brush_parser::ast::{
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound, CompoundList, ExtendedTestExpr as Test,
    IoFileRedirectTarget as Target, IoRedirect, RedirectList, SimpleCommand,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, parse_tokens, uncached_tokenize_str};

use super::bounds::{TOO_DEEP, check_depth, check_expansions, contained};
use super::documents::{PLACEHOLDER, without_inert_documents};

/// Of scripts inside scripts.
const MAX_NESTING: usize = 16;

type Walked = Result<(), String>;

/// Each command as its words, with quoting and leading assignments removed.
pub(super) fn commands(script: &str, depth: usize) -> Result<Vec<Vec<String>>, String> {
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
    found: Vec<Vec<String>>,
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
        let pipelines = list.0.iter().flat_map(|item| item.0.iter()).map(|(_, pipeline)| pipeline);
        pipelines.flat_map(|pipeline| &pipeline.seq).try_for_each(|command| self.command(command))
    }

    fn command(&mut self, command: &Command) -> Walked {
        let redirects = match command {
            Command::Simple(simple) => return self.simple(simple),
            Command::Compound(compound, redirects) => self.compound(compound).map(|()| redirects),
            Command::Function(function) => self.compound(&function.body.0).map(|()| &function.body.1),
            Command::ExtendedTest(test, redirects) => self.test(&test.expr).map(|()| redirects),
        }?;
        redirects.iter().flat_map(|RedirectList(all)| all).try_for_each(|redirect| self.redirect(redirect))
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
        for item in prefix.chain(suffix.clone()) {
            match item {
                Item::IoRedirect(redirect) => self.redirect(redirect),
                Item::Word(word) | Item::AssignmentWord(_, word) => self.word(&word.value),
                Item::ProcessSubstitution(_, subshell) => self.list(&subshell.list),
            }?;
        }
        let Some(name) = &command.word_or_name else { return Ok(()) };
        self.word(&name.value)?;
        let arguments = suffix.filter_map(|item| match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => Some(word),
            _ => None,
        });
        self.found
            .push([name].into_iter().chain(arguments).map(|word| brush_parser::unquote_str(&word.value)).collect());
        Ok(())
    }

    fn redirect(&mut self, redirect: &IoRedirect) -> Walked {
        match redirect {
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => self.list(&subshell.list),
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
                self.script(script)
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

fn has_substitution(text: &str) -> bool {
    text.contains("$(") || text.contains('`')
}
