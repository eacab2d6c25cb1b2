use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use std::ops::Range;
use std::path::Path;

/// What is wrong with a pipeline file, where, and what to do about it.
#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub message: String,
    pub span: Option<Range<usize>>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn at(span: Range<usize>, message: impl Into<String>) -> Diagnostic {
        Diagnostic { message: message.into(), span: Some(span), help: None }
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(help.into());
        self
    }

    /// Suggests the nearest of the valid words, or else lists them.
    pub fn suggest(self, word: &str, valid: &[&str]) -> Diagnostic {
        match nearest(word, valid) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if valid.is_empty() => self,
            None => self.help(format!("use one of: {}", valid.join(", "))),
        }
    }

    pub fn render(&self, text: &str, path: &Path) -> String {
        let path = path.display().to_string();
        let text = crate::secrets::masked(text);
        let mut snippet = Snippet::source(&text).path(&path);
        if let Some(span) = &self.span {
            snippet = snippet.annotation(AnnotationKind::Primary.span(span.clone()));
        }
        let mut group =
            Group::with_title(Level::ERROR.primary_title(&self.message)).element(snippet);
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        Renderer::plain().render(&[group])
    }
}

/// The valid word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, valid: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&word, &other.to_lowercase());
    let best = (valid.iter().copied()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) > 0.75).then_some(best)
}

impl From<toml::de::Error> for Diagnostic {
    fn from(error: toml::de::Error) -> Diagnostic {
        let diagnostic = |message: String| Diagnostic { message, span: error.span(), help: None };
        // serde passes the unknown word and the valid ones only as text.
        for (theirs, ours) in [("unknown field `", "key"), ("unknown variant `", "value")] {
            let rest = error.message().strip_prefix(theirs);
            if let Some((word, valid)) = rest.and_then(|rest| rest.rsplit_once("`, expected ")) {
                let valid: Vec<_> = valid.split('`').skip(1).step_by(2).collect();
                return diagnostic(format!("unknown {ours} `{word}`")).suggest(word, &valid);
            }
        }
        diagnostic(error.message().replace("missing field", "missing key"))
    }
}
