//! Text as statements and tokens, for callers that cannot parse it yet.

use std::ops::Range;

use super::lexer::{Lexer, Token, TokenKind};

/// The tokens of `text`, up to its first fault.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(move || lexer.next_token().ok().filter(|token| token.kind != TokenKind::End))
}

/// A statement's text, with its semicolon.
pub(crate) struct Piece {
    pub range: Range<usize>,
    /// In upper case.
    pub first_word: String,
    /// False if it lacks its semicolon, or leaves a quote or a comment open.
    pub is_complete: bool,
}

/// From a character that is no token on, the rest is one piece, for the parser to refuse.
pub(crate) fn statements(text: &str) -> Vec<Piece> {
    let (mut lexer, mut pieces, mut open) = (Lexer::new(text), Vec::new(), None);
    let start = |at, first_word| Piece { range: at..text.len(), first_word, is_complete: false };
    loop {
        match lexer.next_token() {
            Ok(token) if token.kind == TokenKind::End => break,
            Ok(token) if token.kind == TokenKind::Symbol && token.text == ";" => {
                let close = |piece: Piece| Piece {
                    range: piece.range.start..token.span.end,
                    is_complete: true,
                    ..piece
                };
                pieces.extend(open.take().map(close));
            }
            Ok(token) => _ = open.get_or_insert_with(|| start(token.span.start, token.text)),
            Err(error) => {
                let rest = &text[error.span.start..];
                let piece = open.get_or_insert_with(|| start(error.span.start, String::new()));
                piece.is_complete =
                    !rest.starts_with(['\'', '"', '`', '/']) && rest.trim_end().ends_with(';');
                break;
            }
        }
    }
    pieces.extend(open);
    pieces
}

/// Turns a part of `text` into white space, so that the rest keeps its offsets and lines.
pub(crate) fn blank(text: &mut String, range: Range<usize>) {
    let spaces: String =
        text[range.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
    text.replace_range(range, &spaces);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolon_in_a_quote_or_a_comment_ends_nothing() {
        let ends =
            |text| statements(text).iter().map(|piece| piece.is_complete).collect::<Vec<_>>();
        assert_eq!(ends("a ';' -- ;\n;; b"), [true, false]);
        assert_eq!(ends("a 'b;"), [false]);
        assert_eq!(ends("a /* ;"), [false]);
        assert_eq!(ends("a ? b;"), [true]);
        assert!(ends(" -- nothing").is_empty());
    }
}
