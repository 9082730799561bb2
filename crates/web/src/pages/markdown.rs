//! Markdown as HTML that can neither run anything nor load anything.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

/// HTML in the text stays text, and an image becomes a link to it.
pub fn render(text: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let events = Parser::new_ext(text, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { link_type: LinkType::Email, dest_url, .. }) => link(&format!("mailto:{dest_url}"), ""),
        Event::Start(Tag::Link { dest_url, .. }) => link(&dest_url, ""),
        Event::Start(Tag::Image { dest_url, .. }) => link(&dest_url, "🖼 "),
        Event::End(TagEnd::Link | TagEnd::Image) => Event::InlineHtml("</a>".into()),
        // Alignment would be a style attribute, which the pages' policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Event::Start(Tag::Table(vec![pulldown_cmark::Alignment::None; columns.len()]))
        }
        Event::SoftBreak => Event::HardBreak,
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

pub fn is_safe(url: &str) -> bool {
    url.split_once(':')
        .is_some_and(|(scheme, _)| ["http", "https", "mailto"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe)))
}

fn link(url: &str, before: &str) -> Event<'static> {
    let escaped = html! { (url) }.into_string();
    let target = if is_safe(url) {
        format!(r#" href="{escaped}" target="_blank" rel="noopener noreferrer""#)
    } else {
        String::new()
    };
    Event::InlineHtml(format!(r#"<a{target} title="{escaped}">{before}"#).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: [&str; 24] = [
        "<script>",
        "</script>",
        "<img src=x onerror=y>",
        "<div\n",
        "![",
        "[",
        "](",
        ")",
        "]: ",
        "javascript:x",
        "JaVaScript&#58;x",
        "https://a.test/\"x",
        "//a.test",
        "data:text/html,x",
        "<",
        ">",
        "\"",
        "`",
        "```",
        "\n",
        "\n\n",
        "|a|\n|:-:|\n",
        " ",
        "*",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_text_makes_a_tag_or_an_attribute_of_its_own(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 1..14)) {
            let html = render(&pieces.concat()).into_string();
            for tag in html.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
                let name = tag.trim_start_matches('/').split(' ').next().unwrap();
                prop_assert!("a p br hr em strong code pre ul li blockquote table thead tbody tr th td".split(' ').any(|known| known == name), "{html}");
                let parts = Vec::from_iter(tag.split('"'));
                for pair in parts.chunks_exact(2) {
                    let attribute = pair[0].rsplit(' ').next().unwrap();
                    prop_assert!(["target=", "rel=", "title=", "class="].contains(&attribute) || pair[1].starts_with("https://"), "{html}");
                }
            }
        }
    }
}
