//! Expands `${VAR}` and `${VAR:-default}`, and remembers what it put in, so that errors can hide it.

use crate::secrets::REAL_SECRET_BYTES;

/// As VS Code and Cursor name the project's folder.
pub(crate) const WORKSPACE: &str = "workspaceFolder";
/// Values that say where things are. Hiding them would only make errors useless.
const NOT_SECRET: [&str; 6] = ["HOME", "PATH", "PWD", "TMPDIR", "USERPROFILE", WORKSPACE];

pub(crate) struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    pub(crate) secrets: Vec<String>,
}

impl<'a> Variables<'a> {
    pub(crate) fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, secrets: Vec::new() }
    }

    /// One pass, so that a value which looks like a variable stays as it is.
    pub(crate) fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, opened)) = text.split_once("${") {
            let (inside, after) = opened.split_once('}').ok_or("a `${` is not closed; write ${VAR}")?;
            if inside.contains("${") {
                return Err("variables cannot be nested; write ${VAR} or ${VAR:-default}".to_owned());
            }
            expanded += before;
            expanded += &self.value(inside)?;
            text = after;
        }
        Ok(expanded + text)
    }

    fn value(&mut self, inside: &str) -> Result<String, String> {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        // As Cursor and VS Code write it.
        let name = name.strip_prefix("env:").unwrap_or(name);
        match ((self.lookup)(name).filter(|value| default.is_none() || !value.is_empty()), default) {
            (Some(value), _) => {
                if !NOT_SECRET.contains(&name) {
                    self.secrets.push(value.clone());
                }
                Ok(value)
            }
            (None, Some(default)) => {
                if default.len() >= REAL_SECRET_BYTES && !NOT_SECRET.contains(&name) {
                    self.secrets.push(default.to_owned());
                }
                Ok(default.to_owned())
            }
            (None, None) => {
                let name = name.escape_debug();
                Err(format!("the variable `{name}` is not set; set it, or write ${{{name}:-default}}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<String, String> {
        let set = [("A", "é"), ("EMPTY", ""), ("TRICK", "${A}")];
        Variables::new(&|name| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())).expand(text)
    }

    #[test]
    fn a_default_stands_in_for_what_is_unset_or_empty() {
        assert_eq!(expand("${A}/${env:A:-x}/${B:-a:-b}/${EMPTY:-y}/${EMPTY}${B:-}").unwrap(), "é/é/a:-b/y/");
    }

    #[test]
    fn values_and_bare_dollars_are_left_alone() {
        assert_eq!(expand("${TRICK} $A $ {A}").unwrap(), "${A} $A $ {A}");
    }

    #[test]
    fn what_cannot_be_expanded_is_an_error() {
        for (text, cause) in [("${B}", "`B` is not set"), ("${A", "not closed"), ("${B:-${A}}", "nested")] {
            assert!(expand(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
