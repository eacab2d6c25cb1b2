//! From text to `sqlparser`'s trees, within limits, and from places in those back to the text.

use sqlparser::ast;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, Tokenizer};
use std::ops::Range;

const TEXT_BYTES_MAX: usize = 64 << 10;
/// A chain such as `a + b + c` is parsed in a loop, but makes a tree of half as many levels, which has to be dropped.
const TOKENS_MAX: usize = 2000;
/// The parser's frames are large.
const NESTING_MAX: usize = 24;

/// A step's config.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    pub select: Option<String>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Mistake {
    /// `select` or `where`.
    pub key: &'static str,
    pub text: String,
    /// Bytes of the text.
    pub place: Range<usize>,
    pub reason: String,
}

/// The text under one key.
#[derive(Clone, Copy)]
pub(crate) struct Clause<'a> {
    pub key: &'static str,
    pub text: &'a str,
}

pub(crate) struct Item {
    pub expr: ast::Expr,
    pub alias: Option<ast::Ident>,
    pub span: Span,
}

/// Standard SQL, in which few words are reserved, since fields have names such as `user`.
#[derive(Debug)]
struct Expressions;

impl Dialect for Expressions {
    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    fn is_reserved_for_identifier(&self, word: Keyword) -> bool {
        [Keyword::CASE, Keyword::CAST, Keyword::TRY_CAST, Keyword::NOT].contains(&word)
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }
}

impl<'a> Clause<'a> {
    fn offset(self, Location { line, column }: Location) -> usize {
        let Some(lines) = (line as usize).checked_sub(1) else { return self.text.len() };
        let start: usize = self.text.split_inclusive('\n').take(lines).map(str::len).sum();
        let letter = self.text[start..].char_indices().nth((column as usize).saturating_sub(1));
        letter.map_or(self.text.len(), |(at, _)| start + at)
    }

    /// With an empty span, it is at the end.
    pub fn mistake(self, span: Span, reason: impl Into<String>) -> Mistake {
        let start = self.offset(span.start);
        let mut end = self.offset(span.end);
        if end <= start {
            end = self.text[start..]
                .find(char::is_whitespace)
                .map_or(self.text.len(), |it| start + it);
        }
        Mistake { key: self.key, text: self.text.into(), place: start..end, reason: reason.into() }
    }

    pub fn mistake_in_all(self, reason: impl Into<String>) -> Mistake {
        Mistake { place: 0..self.text.len(), ..self.mistake(Span::empty(), reason) }
    }

    fn parser(self) -> Result<Parser<'a>, Mistake> {
        if self.text.len() > TEXT_BYTES_MAX {
            return Err(
                self.mistake_in_all(format!("it may have at most {} KiB", TEXT_BYTES_MAX >> 10))
            );
        }
        let mut tokens = (Tokenizer::new(&Expressions, self.text).tokenize_with_location())
            .map_err(|error| {
                self.mistake(Span::new(error.location, error.location), plain(&error.message))
            })?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        if let Some(beyond) = tokens.get(TOKENS_MAX) {
            let reason = format!(
                "it may have at most {TOKENS_MAX} words and signs; keep a long list in a table"
            );
            return Err(self.mistake(beyond.span, reason));
        }
        let is_keyword = |token: &Token| matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(self.key));
        if let [first, second, ..] = &tokens[..]
            && is_keyword(&first.token)
            && matches!(second.token, Token::Word(_) | Token::Mul)
        {
            return Err(self.mistake(first.span, "leave this word out, since the key says it"));
        }
        Ok(Parser::new(&Expressions)
            .with_recursion_limit(NESTING_MAX)
            .with_tokens_with_locations(tokens))
    }

    fn failure(self, error: ParserError) -> Mistake {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error
        else {
            return self.mistake_in_all(format!(
                "it is nested over {NESTING_MAX} levels deep; split it between two steps"
            ));
        };
        // The library gives the place only in its text.
        let (reason, place) = message.rsplit_once(" at Line: ").unwrap_or((&message, ""));
        let numbers = place.split_once(", Column: ");
        let at = numbers.and_then(|(line, column)| {
            Some(Location::new(line.parse().ok()?, column.parse().ok()?))
        });
        self.mistake(at.map_or(Span::empty(), |at| Span::new(at, at)), plain(reason))
    }

    fn check_end(self, parser: &Parser, expected: &str) -> Result<(), Mistake> {
        let next = parser.peek_token();
        match &next.token {
            Token::EOF => Ok(()),
            Token::Word(word) if [Keyword::FROM, Keyword::WHERE, Keyword::GROUP].contains(&word.keyword) => {
                Err(self.mistake(next.span, "this is no whole query: the step's `input`, `config.where` and `group_by` say the rest"))
            }
            _ => Err(self.mistake(next.span, format!("expected {expected}"))),
        }
    }

    pub fn condition(self) -> Result<ast::Expr, Mistake> {
        let mut parser = self.parser()?;
        let expr = parser.parse_expr().map_err(|error| self.failure(error))?;
        self.check_end(&parser, "an operator such as AND, or the end").map(|()| expr)
    }

    /// A name needs its `AS`, or a comma that was left out would make one.
    pub fn items(self) -> Result<Vec<Item>, Mistake> {
        let (mut parser, mut items) = (self.parser()?, Vec::new());
        loop {
            let start = parser.peek_token().span;
            let expr = parser.parse_wildcard_expr().map_err(|error| self.failure(error))?;
            let span = start.union(&parser.get_current_token().span);
            let alias = parser.parse_keyword(Keyword::AS).then(|| parser.parse_identifier());
            items.push(Item {
                expr,
                alias: alias.transpose().map_err(|error| self.failure(error))?,
                span,
            });
            if !parser.consume_token(&Token::Comma) || parser.peek_token().token == Token::EOF {
                return self
                    .check_end(&parser, "a comma, or AS before a column's name")
                    .map(|()| items);
            }
        }
    }
}

/// In the manner of our own messages.
fn plain(message: &str) -> String {
    let message = message.replace("Expected: ", "expected ").replace("found: EOF", "found the end");
    message.replace("found: ", "found ").replace("Unterminated", "unterminated")
}
