//! The values of the configuration's keys and the entries of its sections, as plain data.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use depute::{Cost, ParseCostError, Price};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::findings::Finding;
use crate::time::Time;

/// The models of a role. A file may give the first one's spec alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Role {
    pub(crate) model: String,
    pub(crate) fallback: Option<String>,
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Role::serialize(self, serializer)
    }
}

// Not an untagged enum, whose errors name neither the key nor the line.
impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SpecOrKeys;

        impl<'de> Visitor<'de> for SpecOrKeys {
            type Value = Role;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("PROVIDER:NAME, or {model: PROVIDER:NAME, fallback: PROVIDER:NAME}")
            }

            fn visit_str<E>(self, spec: &str) -> Result<Role, E> {
                Ok(Role { model: spec.to_owned(), fallback: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Role, A::Error> {
                Role::deserialize(MapAccessDeserializer::new(keys))
            }
        }

        deserializer.deserialize_any(SpecOrKeys)
    }
}

/// An amount as people write it. A bare [`Cost`] would be read as micro-dollars.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Dollars(pub(crate) Cost);

impl TryFrom<String> for Dollars {
    type Error = ParseCostError;

    fn try_from(text: String) -> Result<Self, ParseCostError> {
        text.parse().map(Self)
    }
}

impl From<Dollars> for String {
    fn from(amount: Dollars) -> Self {
        amount.0.to_string()
    }
}

/// What a million tokens of each kind cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rates {
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    reasoning: Option<Dollars>,
}

impl Rates {
    pub(crate) fn price(&self) -> Price {
        let dollars = |rate: Dollars| rate.0.micros() as f64 / 1e6;
        let price = Price::per_million(dollars(self.input), dollars(self.output))
            .cache_read(dollars(self.cache_read.unwrap_or(self.input)))
            .reasoning(dollars(self.reasoning.unwrap_or(self.output)));
        // Left unset, it gets the provider's default.
        self.cache_write.map_or(price, |rate| price.cache_write(dollars(rate)))
    }
}

/// How to reach one provider.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Server {
    /// The built-in provider whose API it speaks, if its own name is the user's invention.
    pub(crate) protocol: Option<String>,
    pub(crate) base_url: Option<String>,
    pub(crate) api_key_env: Option<String>,
    /// As they were written, with any `${VAR}` in them.
    #[serde(default, deserialize_with = "super::empty_if_null", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) requests_per_minute: Option<u32>,
    pub(crate) tokens_per_minute: Option<u32>,
    pub(crate) idle_timeout: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) image_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pdf_tokens: Option<u64>,
}

/// A JSON Schema, or where to find it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub(crate) enum Schema {
    File(PathBuf),
    InPlace(Value),
}

impl Schema {
    pub(crate) fn load(&self) -> Result<Value, Finding> {
        match self {
            Self::InPlace(schema) => Ok(schema.clone()),
            Self::File(path) => depute::postures::load_schema(path).map_err(|error| {
                error.iter().next().map_or_else(|| Finding::new(path.display(), &error), Finding::from)
            }),
        }
    }
}

impl TryFrom<Value> for Schema {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(path) => Ok(Self::File(path.into())),
            Value::Object(_) => Ok(Self::InPlace(value)),
            _ => Err("expected the name of a file, or a JSON Schema such as {type: object}"),
        }
    }
}

/// What a name in `tool_aliases` stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the name of a tool, or a list of them")]
pub(crate) enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub(crate) fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

/// Files, of which a single one is written without a list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Option<OneOrMore<PathBuf>>")]
pub(crate) struct Files(pub(crate) Vec<PathBuf>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected one value, or a list of them")]
enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl From<Option<OneOrMore<PathBuf>>> for Files {
    fn from(files: Option<OneOrMore<PathBuf>>) -> Self {
        Self(files.map(Vec::from).unwrap_or_default())
    }
}

impl<T> From<OneOrMore<T>> for Vec<T> {
    fn from(given: OneOrMore<T>) -> Self {
        match given {
            OneOrMore::One(one) => vec![one],
            OneOrMore::More(all) => all,
        }
    }
}

/// As a release that took only one file reads it.
impl Serialize for Files {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [] | [_] => self.0.first().serialize(serializer),
            all => all.serialize(serializer),
        }
    }
}

pub(super) fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::<OneOrMore<T>>::deserialize(value)?.map(Vec::from).unwrap_or_default())
}

/// Text for every system prompt, or where to find it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Instructions {
    File(PathBuf),
    InPlace { text: String },
}

impl Instructions {
    pub(crate) fn file(&mut self) -> Option<&mut PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub(crate) fn load(&self) -> Result<String, Finding> {
        match self {
            Self::InPlace { text } => Ok(text.clone()),
            Self::File(path) => match super::file::read(path) {
                Ok(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")),
                Err(error) => {
                    Err(Finding::new(path.display(), format_args!("cannot read it as instructions: {error}")))
                }
            },
        }
    }
}

/// What commands get beside the workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    #[serde(deserialize_with = "one_or_more")]
    pub(crate) read: Vec<PathBuf>,
    #[serde(deserialize_with = "one_or_more")]
    pub(crate) write: Vec<PathBuf>,
    #[serde(deserialize_with = "one_or_more")]
    pub(crate) protect: Vec<PathBuf>,
    /// The names of the variables to pass on. Their values are never stored.
    #[serde(deserialize_with = "variable_names")]
    pub(crate) env: Vec<String>,
    pub(crate) network: bool,
    pub(crate) max_concurrency: Option<usize>,
    pub(crate) timeout: Option<Time>,
}

impl Sandbox {
    pub(super) fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it lets a command do more.
    pub(super) fn widens(&self) -> bool {
        self.network || !(self.read.is_empty() && self.write.is_empty() && self.env.is_empty())
    }

    pub(crate) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.read.iter_mut().chain(&mut self.write).chain(&mut self.protect)
    }
}

fn variable_names<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let names: Vec<String> = one_or_more(value)?;
    let message = "`env` takes the names of variables, without values; set them in depute's own environment";
    if names.iter().any(|name| name.contains('=')) { Err(serde::de::Error::custom(message)) } else { Ok(names) }
}
