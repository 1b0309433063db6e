//! The page's markup. Every text that a user or an agent wrote passes through [`escape`].

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{DIFF_BYTES, Facts, charts};
use crate::knowledge::store::{Origin, Run, Source, now};
use crate::output::{byte_size, clip};
use crate::tools::changes::{counts, subject};
use crate::tools::stats::Totals;
use ctxbox_run::changes::Summary;

pub const NOTHING: &str = "<p class=quiet>Nothing yet.</p>";
const SOURCES_LISTED: usize = 10;
const RUNS_LISTED: usize = 25;
const REFUSALS_LISTED: usize = 25;

pub fn render(facts: Facts) -> String {
    let project = escape(&facts.project.display().to_string());
    let legend = "<span class=legend><i class=withheld></i>withheld <i class=returned></i>returned</span>";
    format!(
        r#"<!doctype html>
<html lang=en>
<meta charset=utf-8>
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<meta name=viewport content="width=device-width, initial-scale=1">
<title>ctxbox: {project}</title>
<style>{style}</style>
<header>
<div><h1>ctxbox insight</h1><p class=quiet>{project}, as of {now} UTC</p></div>
<fieldset aria-label=Theme>
<label><input type=radio name=theme checked>System</label>
<label><input type=radio name=theme id=light>Light</label>
<label><input type=radio name=theme id=dark>Dark</label>
</fieldset>
</header>
<div class=figures>{figures}</div>
<section><h2>Over time {legend}</h2>{over_time}</section>
<section><h2>By tool {legend}</h2>{by_tool}</section>
<section><h2>Largest sources</h2>{sources}</section>
<section><h2>Recent runs</h2>{runs}</section>
<section><h2>Recent changes</h2>{changes}</section>
<section><h2>Refused by the sandbox</h2>{refusals}</section>
</html>
"#,
        style = include_str!("style.css"),
        now = utc(now()),
        figures = figures(&facts.totals),
        over_time = charts::over_time(&facts.by_hour),
        by_tool = charts::by_tool(&facts.totals.by_tool),
        sources = sources(facts.sources),
        runs = runs(&facts.runs),
        changes = changes(&facts.changes),
        refusals = refusals(&facts.runs),
    )
}

fn figures(totals: &Totals) -> String {
    let (all, net) = (&totals.all, if totals.net_bytes_saved < 0 { "net cost" } else { "net saving" });
    let tokens = totals.estimated_tokens_saved.unsigned_abs();
    let figures = [
        (byte_size(totals.net_bytes_saved.unsigned_abs()), format!("{net}, an estimated {tokens} tokens")),
        (byte_size(all.bytes_withheld), "withheld".to_owned()),
        (byte_size(all.bytes_returned), "returned".to_owned()),
        (byte_size(all.bytes_overhead), "our own definitions and hook text".to_owned()),
        (all.calls.to_string(), format!("calls; cache hits: {}, refusals: {}", all.cache_hits, all.refusals)),
    ];
    figures.map(|(figure, meaning)| format!("<p><b>{figure}</b>{meaning}</p>")).concat()
}

fn sources(mut sources: Vec<Source>) -> String {
    sources.sort_by_key(|source| Reverse(source.bytes));
    let rows = sources.iter().take(SOURCES_LISTED).map(|source| {
        let origin = match source.origin {
            Origin::Run(_) => "output",
            Origin::Text => "text",
            Origin::File { .. } => "file",
            Origin::Url { .. } => "page",
        };
        [
            source.label.clone(),
            origin.to_owned(),
            utc(source.stored_at),
            source.lines.to_string(),
            byte_size(source.bytes),
        ]
    });
    table([("Source", "code"), ("Kind", "word"), ("Stored", "word"), ("Lines", "number"), ("Size", "number")], rows)
}

fn runs(runs: &[Run]) -> String {
    let rows = runs.iter().filter_map(|run| {
        let (produced, returned) = (byte_size(run.bytes_produced), byte_size(run.bytes_returned));
        Some([
            utc(run.at),
            run.tool.clone(),
            run.subject.clone()?,
            run.outcome.clone().unwrap_or_default(),
            produced,
            returned,
        ])
    });
    let columns = [
        ("Time", "word"),
        ("Tool", "word"),
        ("Command", "code"),
        ("Outcome", "text"),
        ("Output", "number"),
        ("Returned", "number"),
    ];
    table(columns, rows.take(RUNS_LISTED))
}

fn changes(runs: &[(Summary, String)]) -> String {
    let line = |line: &str| match line.as_bytes() {
        [b'+', ..] => format!("<ins>{}</ins>\n", escape(line)),
        [b'-', ..] => format!("<del>{}</del>\n", escape(line)),
        _ => escape(line) + "\n",
    };
    let details = runs.iter().map(|(run, diff)| {
        let ended = utc(jiff::Timestamp::try_from(run.ended).unwrap_or_default().as_millisecond());
        let (number, counts, subject) = (run.number, counts(run), escape(&subject(run)));
        let diff: String = clip(diff, 2 * DIFF_BYTES).lines().map(line).collect();
        let summary = format!("Run {number} <span class=quiet>{ended}, {counts}</span> <code>{subject}</code>");
        format!("<details><summary>{summary}</summary><pre>{diff}</pre></details>\n")
    });
    if runs.is_empty() { NOTHING.to_owned() } else { details.collect() }
}

fn refusals(runs: &[Run]) -> String {
    let mut refused = BTreeMap::new();
    for run in runs {
        run.refusals.iter().for_each(|what| refused.entry(what).or_insert((0u64, run)).0 += 1);
    }
    let mut refused: Vec<_> = refused.into_iter().collect();
    refused.sort_by_key(|(_, (_, latest))| Reverse(latest.at));
    let rows = refused.into_iter().take(REFUSALS_LISTED);
    let rows =
        rows.map(|(what, (times, latest))| [what.clone(), latest.tool.clone(), utc(latest.at), times.to_string()]);
    table([("What", "code"), ("Tool", "word"), ("Last", "word"), ("Times", "number")], rows)
}

/// Each column is a heading and a class.
fn table<const N: usize>(columns: [(&str, &str); N], rows: impl Iterator<Item = [String; N]>) -> String {
    let cell =
        |(text, (_, class)): (&String, (&str, &str))| format!("<td class={class}>{}</td>", escape(&clip(text, 400)));
    let body: String =
        rows.map(|row| format!("<tr>{}</tr>\n", row.iter().zip(columns).map(cell).collect::<String>())).collect();
    if body.is_empty() {
        return NOTHING.to_owned();
    }
    let head = columns.map(|(heading, class)| format!("<th class={class}>{heading}</th>")).concat();
    format!("<table><tr>{head}</tr>\n{body}</table>")
}

pub fn utc(time: i64) -> String {
    jiff::Timestamp::from_millisecond(time).unwrap_or_default().strftime("%Y-%m-%d %H:%M").to_string()
}

/// For an element's text or a quoted attribute.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
