//! `java.net.URI`. Unlike a browser's parser it accepts relative references and repairs nothing.

use std::net::{Ipv4Addr, Ipv6Addr};

/// The parts of a URI, still percent-encoded.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Uri<'a> {
    pub scheme: Option<&'a str>,
    pub host: Option<&'a str>,
    pub port: Option<i32>,
    pub path: Option<&'a str>,
    pub query: Option<&'a str>,
    pub fragment: Option<&'a str>,
}

impl<'a> Uri<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (rest, fragment) = split_off(text, '#');
        if !is_legal(rest) || !fragment.is_none_or(is_legal) {
            return None;
        }
        let (scheme, rest) = match rest.find([':', '/', '?']) {
            Some(colon) if rest[colon..].starts_with(':') => {
                (Some(&rest[..colon]), &rest[colon + 1..])
            }
            _ => (None, rest),
        };
        let uri = Self { scheme, fragment, ..Self::default() };
        if let Some(scheme) = scheme {
            let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                && scheme
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
            if !is_scheme || rest.is_empty() {
                return None;
            }
            // An opaque URI, such as `mailto:a@b`, has no further parts.
            if !rest.starts_with('/') {
                return Some(uri);
            }
        }
        let (rest, query) = split_off(rest, '?');
        let (authority, path) = match rest.strip_prefix("//") {
            Some("") if query.is_none() && fragment.is_none() => return None,
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let server = server(authority);
        if path.contains(['[', ']']) || (server.is_none() && authority.contains(['[', ']'])) {
            return None;
        }
        let (host, port) = server.unzip();
        Some(Self { host, port: port.flatten(), path: Some(path), query, ..uri })
    }
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_legal(text: &str) -> bool {
    text.char_indices().all(|(at, character)| match character {
        '%' => text
            .as_bytes()
            .get(at + 1..at + 3)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
        '"' | '#' | '<' | '>' | '\\' | '^' | '`' | '{' | '|' | '}' => false,
        _ => !character.is_control() && !character.is_whitespace(),
    })
}

/// The host and port. An authority of another form, as with `_` in the name, is legal but has neither.
fn server(authority: &str) -> Option<(&str, Option<i32>)> {
    let address = authority.split_once('@').map_or(authority, |(_, address)| address);
    let (host, port) = match address.rsplit_once(':') {
        Some((host, "")) => (host, None),
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => {
            (host, Some(port.parse().ok()?))
        }
        _ => (address, None),
    };
    is_host(host).then_some((host, port))
}

fn is_host(host: &str) -> bool {
    if let Some(address) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return split_off(address, '%').0.parse::<Ipv6Addr>().is_ok();
    }
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let ends_in_a_word = name
        .rsplit_once('.')
        .is_none_or(|(_, last)| last.starts_with(|first: char| first.is_ascii_alphabetic()));
    (ends_in_a_word && name.split('.').all(is_label)) || host.parse::<Ipv4Addr>().is_ok()
}
