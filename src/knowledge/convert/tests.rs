use super::*;

const PROSE: &str = "<p>This paragraph is long enough to count as the content of the page, as it has many letters.</p>";

fn url(path: &str) -> Url {
    Url::parse("https://example.com/docs/").unwrap().join(path).unwrap()
}

fn markdown(html: &str) -> String {
    html::to_markdown(html, &url("page")).unwrap()
}

fn links(word: &str) -> String {
    (1..=4).map(|n| format!("<li><a href=\"/{n}\">{word} {n}</a></li>")).collect()
}

#[test]
fn code_is_fenced_and_left_as_it_is() {
    assert_eq!(markdown("<pre>a_b *c*\n# comment\n  x &lt; y</pre>"), "```\na_b *c*\n# comment\n  x < y\n```\n");
    let highlighted = "<div class=highlight-python><pre><div><span class=linenos>1</span>a</div><div>```</div><button>Copy</button></pre></div>";
    assert_eq!(markdown(highlighted), "````python\na\n```\n````\n");
}

#[test]
fn a_sentence_can_be_found_as_it_reads() {
    let text = markdown("<p>Set max_size[0] to <a href=limits>a &lt;limit&gt;</a> in C:\\tmp&nbsp;&amp; $HOME.</p>");
    assert!(text.starts_with("Set max_size[0] to a <limit> in C:\\tmp & $HOME.\n"), "{text}");
    assert!(text.ends_with("- [a <limit>](https://example.com/docs/limits)\n"), "{text}");
}

#[test]
fn a_heading_loses_its_controls_and_keeps_its_number() {
    assert_eq!(markdown("<h2>1. Set-up<a href=#a>¶</a><button>Copy</button></h2>"), "## 1. Set-up\n");
    assert_eq!(markdown("<h2><button>A question</button></h2>"), "## A question\n");
}

#[test]
fn a_table_keeps_each_value_under_its_heading() {
    assert_eq!(
        markdown("<table><tr><td>a|b<td>1<tr><th>c<td>2</table>"),
        "|  |  |\n| --- | --- |\n| a\\|b | 1 |\n| c | 2 |\n"
    );
    let spans = "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>x<td colspan=2>y<tr><td>1<td>2</table>";
    assert_eq!(markdown(spans), "| A | B | C |\n| --- | --- | --- |\n| x | y |  |\n| x | 1 | 2 |\n");
    assert_eq!(markdown("<table><tr><td><h2>Title</h2><td><pre>code</pre></table>"), "## Title\n\n```\ncode\n```\n");
}

#[test]
fn navigation_goes_by_tag_role_name_or_place() {
    let menu = links("Menu");
    for around in [
        format!("<nav><ul>{menu}</ul></nav>"),
        format!("<div role=navigation>{menu}</div>"),
        format!("<header><h1><a href=/>Menu</a></h1><ul>{menu}</ul></header>"),
        format!("<div class=siteSidebar><ul>{menu}</ul></div>"),
        format!("<ul>{menu}</ul>"),
        "<p>Languages: <a href=/fr hreflang=fr rel=alternate>Menu</a></p>".to_owned(),
        "<footer>Menu and copyright</footer>".to_owned(),
        "<div class=cookie-banner>Menu of cookies</div>".to_owned(),
        "<p hidden>Menu</p><p style='display: none'>Menu</p><script>Menu</script>".to_owned(),
    ] {
        let text = markdown(&format!("{around}<h1>Title</h1>{PROSE}"));
        assert!(!text.contains("Menu") && text.starts_with("# Title\n\nThis paragraph"), "{around}: {text}");
    }
    assert!(!markdown(&format!("<div>Menu</div><main><h1>Title</h1>{PROSE}</main>")).contains("Menu"));
}

#[test]
fn content_that_looks_like_navigation_stays() {
    let list = links("Kept");
    for page in [
        format!("<article><header><h1>Title</h1><p>Kept</p></header>{PROSE}</article>"),
        format!("<article>{PROSE}<footer>Kept</footer></article>"),
        format!("<header><h1>Title</h1><p>Kept</p></header><main>{PROSE}</main>"),
        format!("{PROSE}<h2>Further reading</h2><ul>{list}</ul>"),
        format!("<ul>{list}</ul>"),
        format!("{PROSE}<section id=navigation><h2>Navigation</h2><p>Kept, about the router</p></section>"),
        format!("<div class=has-sidebar><form>Kept{PROSE}</form></div>"),
        format!("<nav><h1>Kept</h1>{PROSE}"),
        format!("{PROSE}<aside>Kept as a warning</aside>"),
        format!("{PROSE}<div role=tabpanel hidden>Kept</div>"),
        format!("{PROSE}{PROSE}<main></main><p>Kept</p>"),
    ] {
        assert!(markdown(&page).contains("Kept"), "{page}");
    }
}

fn bare_links(word: &str, separator: &str) -> String {
    (1..=5).map(|n| format!("<a href=/{n}>{word} {n}</a>")).collect::<Vec<_>>().join(separator)
}

#[test]
fn navigation_that_is_not_named_goes_by_its_shape() {
    let (column, bar) = (bare_links("Menu", "<br>"), bare_links("Menu", " | "));
    let (banner, content) = ("<table><tr><td><h1>Site</h1></table>", format!("<h2>Kept</h2>{PROSE}"));
    let index = bare_links("Kept", "<br>").repeat(9);
    for page in [
        format!("{banner}<table><tr><td><b>Menu</b><br>{column}<td>{content}</table>"),
        format!(
            "{banner}<table><tr><td>{content}<td> <td><table><tr><th>Menu<tr><td><ul>{}</ul></table></table>",
            links("Menu")
        ),
        format!("{banner}<table><tr><td>{column}<td>{index}</table>"),
        format!("{banner}<table><tr><td colspan=2>{bar}<tr><td>{content}<tr><td><font>{bar}</font></table>"),
        format!("{banner}<table><tr><td>{}</table>{content}", bare_links("Menu", "<td>")),
        format!("<h1>Site</h1>[{bar}]<hr>{content}<hr><center>{bar}</center>"),
        format!("{banner}<table><tr><td>{column}<td><h2>Index</h2><a href=/a>Kept</a></table>"),
        format!("{banner}<div>{column}</div><div>{content}</div>"),
    ] {
        let text = markdown(&page);
        assert!(!text.contains("Menu") && text.contains("Kept"), "{page}: {text}");
    }
}

#[test]
fn tables_and_runs_of_links_that_are_the_content_stay() {
    let (column, bar) = (bare_links("Kept", "<br>"), bare_links("Kept", " | "));
    let (rows, others) = (format!("<tr><td>{}", bare_links("Kept", "<td>")).repeat(3), bare_links("Other", "<br>"));
    for page in [
        format!("<h1>Index</h1><table><tr><td>{column}<td>{others}<td>{others}</table>"),
        format!("<table><tr><td><h2>Index</h2>{others}<td>{column}</table>"),
        format!("<h1>Files</h1><table><tr><th>Links<th>Notes<tr><td>{column}<td>{PROSE}</table>"),
        format!("<h1>Mirrors</h1>{PROSE}<hr><table>{rows}</table>"),
        format!("{PROSE}<h2>Downloads</h2><center>{bar}</center>"),
        format!("{PROSE}<hr>Get it for:<br>{bar}"),
        format!("{PROSE}<hr><center>{bar}</center>{PROSE}"),
        format!("<h1>Chapters</h1><div>{column}</div><div><h2>Preface</h2>{PROSE}</div>"),
        format!("<table><tr><td>{others}<td>{PROSE}<h2>See also</h2>{column}</table>"),
    ] {
        assert!(markdown(&page).contains("Kept 5"), "{page}");
    }
}

#[test]
fn the_title_stands_in_for_a_missing_heading() {
    assert_eq!(markdown("<title>Notes</title><p>Text</p>"), "# Notes\n\nText\n");
}

#[test]
fn the_charset_is_the_marks_then_the_headers_then_the_pages() {
    let latin =
        b"<!-- <meta charset=koi8-r> --><META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=ISO-8859-1'>caf\xe9";
    let read = |header: &str, body: &[u8]| decode(Kind::Html, header.parse().ok().as_ref(), body.to_vec());
    assert!(read("text/html", latin).ends_with("café"));
    assert!(read("text/html; charset=\"windows-1251\"", latin).ends_with("cafй"));
    assert_eq!(read("text/html; charset=latin1", "\u{feff}café".as_bytes()), "café");
    assert!(read("text/html", "<meta charset=utf-16>café".as_bytes()).ends_with("café"));
}

#[test]
fn the_kind_follows_the_media_type_and_then_the_url() {
    let kind = |media: &str, path, body: &[u8]| {
        Kind::of(media.parse().ok().as_ref(), &url(path), body).map_err(|e| e.to_string())
    };
    assert_eq!(kind("application/problem+json", "a", b"{}"), Ok(Kind::Json));
    assert_eq!(kind("text/plain", "README.MD", b"# A"), Ok(Kind::Markdown));
    assert_eq!(kind("text/html", "README.md", b"<p>"), Ok(Kind::Html));
    assert_eq!(kind("text/plain", "a.html", b"<html>"), Ok(Kind::Plain));
    assert_eq!(kind("", "a", b"\n<!DOCTYPE html>"), Ok(Kind::Html));
    assert_eq!(kind("application/octet-stream", "a", b"%PDF-1.4\0"), Ok(Kind::Pdf));
    assert_eq!(kind("text/plain; charset=utf-16le", "a", b"a\0"), Ok(Kind::Plain));
    assert!(kind("image/png", "a", b"\x89PNG").unwrap_err().starts_with("image/png is not text"));
    assert!(kind("application/x-thing", "a", b"a\0b").unwrap_err().starts_with("application/x-thing is not text"));
}
