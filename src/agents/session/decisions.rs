//! Finds the sentences of a prompt that choose or forbid something.
//!
//! Only explicit wording counts, so that a passing remark does not become a standing order. What is missed here is
//! still in the prompt, which can be searched.

const MOST_PER_PROMPT: usize = 8;
const LONGEST_SENTENCE: usize = 400;

/// Whole words, anywhere in a sentence.
const PHRASES: &[&str] = &[
    "instead of",
    "rather than",
    "from now on",
    "we decided",
    "i decided",
    "i've decided",
    "we've decided",
    "decision:",
    "let's use",
    "let's go with",
    "we'll use",
    "we will use",
    "we'll go with",
    "we're using",
    "we use",
    "stick with",
    "stick to",
    "must",
    "i prefer",
    "we prefer",
    "should always",
    "should never",
    "statt",
    "anstatt",
    "ab jetzt",
    "au lieu de",
    "plutôt que",
    "désormais",
    "en lugar de",
    "en vez de",
    "a partir de ahora",
    "em vez de",
    "вместо",
];
/// Whole words that open a clause.
const OPENINGS: &[&str] =
    &["use", "don't", "do not", "never", "always", "avoid", "prefer", "go with", "switch to", "only use"];
const FILLERS: &[&str] = &["please", "and", "but", "also", "ok", "okay", "so", "no", "yes", "then", "actually"];
const ASIDES: &[&str] = &["don't worry", "don't know", "don't think", "don't mind", "never mind", "for now"];
/// In scripts without spaces between words.
const FRAGMENTS: &[&str] =
    &["不要", "必须", "改用", "而不是", "决定", "禁止", "ではなく", "必ず", "ないで", "대신", "반드시"];

pub fn find(prompt: &str) -> Vec<&str> {
    // Pasted code and logs are fenced or quoted, and are not the user's words.
    let prose = prompt.split("```").step_by(2).flat_map(str::lines).filter(|line| !line.starts_with(['>', '\t']));
    prose.flat_map(sentences).filter(|sentence| is_decision(sentence)).take(MOST_PER_PROMPT).collect()
}

fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    let is_end = move |c: char| {
        let ends = "。！？".contains(c) || (c == ' ' && ".!?".contains(previous));
        previous = c;
        ends
    };
    line.split_inclusive(is_end).map(|sentence| sentence.trim().trim_start_matches(['-', '*', ' ']))
}

fn is_decision(sentence: &str) -> bool {
    if sentence.len() > LONGEST_SENTENCE || sentence.ends_with(['?', '？']) {
        return false;
    }
    let lower = sentence.to_lowercase().replace('’', "'");
    let spaced = format!(" {} ", lower.replace([',', '.', '!', ';'], " "));
    let has = |phrase: &&str| spaced.contains(&format!(" {phrase} "));
    let opens = |clause: &str| {
        let words: Vec<_> = clause.split_whitespace().skip_while(|word| FILLERS.contains(word)).collect();
        let clause = words.join(" ");
        OPENINGS.iter().any(|opening| clause.strip_prefix(opening).is_some_and(|rest| rest.starts_with(' ')))
    };
    !ASIDES.iter().any(has)
        && (PHRASES.iter().any(has)
            || lower.split([',', ';', ':']).any(opens)
            || FRAGMENTS.iter().any(|part| lower.contains(part)))
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn choices_and_prohibitions_are_found_by_the_sentence() {
        let prompt = "Add a queue to api.rs. Use Redis, not Kafka. It is slow.\r\n- Please DON’T touch v1.2\n改用 Postgres。好的";
        assert_eq!(find(prompt), ["Use Redis, not Kafka.", "Please DON’T touch v1.2", "改用 Postgres。"]);
    }

    #[test]
    fn remarks_questions_and_pasted_text_are_not_decisions() {
        let prompts = [
            "leave it there",
            "Should we use Redis instead of Kafka?",
            "Don't worry about it. The tests never finish and I don't see why.",
            "See:\n```\nerror: you must name a file\n```",
        ];
        assert_eq!(prompts.map(find), [[""; 0]; 4]);
    }
}
