//! A view of JSON that charges the validator for all that it reads, and stops it when its allowance is spent.
//!
//! jsonschema has no limit of its own, and some schemas make it visit a value exponentially often. It cannot be asked
//! to stop, so the meter unwinds out of it. A unit of work is about one byte read or allocated.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp};
use serde_json::{Map, Number, Value};

/// The charge for looking at one value.
const READ: usize = 16;
/// The charge for one error, besides what it copies.
const ERROR: usize = 1024;

#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    /// The work that may still be done.
    pub(super) left: usize,
    /// An extra charge for each string or key that is read, since a pattern may be matched against it.
    pub(super) per_text: usize,
    /// An extra charge for each error, since it may copy a part of the schema.
    pub(super) per_error: usize,
}

thread_local!(static METER: Cell<Meter> = Cell::default());

struct Spent;

impl Meter {
    /// The result of `work` on `value`, or `None` if it needs more than is left.
    pub(super) fn run<'a, T>(self, value: &'a Value, work: impl FnOnce(Metered<&'a Value>) -> T) -> Option<T> {
        METER.set(self);
        match catch_unwind(AssertUnwindSafe(|| work(Metered { json: value, path_bytes: 0 }))) {
            Err(panic) if !panic.is::<Spent>() => resume_unwind(panic),
            result => result.ok(),
        }
    }
}

fn charge(work: usize) {
    let meter = METER.get();
    // Unlike `panic!`, this calls no hook and prints nothing.
    if work > meter.left && cfg!(panic = "unwind") {
        resume_unwind(Box::new(Spent));
    }
    METER.set(Meter { left: meter.left.saturating_sub(work), ..meter });
}

/// About how many bytes a copy of `value` takes.
pub(super) fn size(value: &Value) -> usize {
    32 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(key, value)| 128 + key.len() + size(value)).sum(),
        _ => 0,
    }
}

/// A value, an object or an array. `Metered<()>` names the representation.
#[derive(Clone, Copy)]
pub(super) struct Metered<T> {
    json: T,
    /// The length of the path to it, which each error there copies.
    path_bytes: usize,
}

impl<T: Copy> Metered<T> {
    fn read(&self) -> T {
        charge(READ);
        self.json
    }

    fn part<U>(&self, json: U, key_bytes: usize) -> Metered<U> {
        charge(READ + key_bytes);
        Metered { json, path_bytes: self.path_bytes + key_bytes }
    }
}

impl Json for Metered<()> {
    type Node<'a> = Metered<&'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();
    // These decide the order in which errors are found.
    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const SORTED_MEMBERS: bool = SerdeJson::SORTED_MEMBERS;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), key: &str, f: impl FnOnce(Metered<&Value>) -> T) -> T {
        f(Metered { json: &key.into(), path_bytes: 0 })
    }
}

impl<'a> Node<'a, Metered<()>> for Metered<&'a Value> {
    type Object = Metered<&'a Map<String, Value>>;
    type Array = Metered<&'a Vec<Value>>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        Some(self.part(self.read().as_object()?, 0))
    }

    fn as_array(&self) -> Option<Self::Array> {
        Some(self.part(self.read().as_array()?, 0))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.read().as_str().inspect(|text| charge(text.len() + METER.get().per_text)).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.read().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.read().as_bool()
    }

    fn is_null(&self) -> bool {
        self.read().is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.read())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        cmp::equal(self.read(), expected)
    }

    /// The validator calls this for each error that it makes.
    fn to_value(&self) -> Cow<'a, Value> {
        charge(ERROR + METER.get().per_error + self.path_bytes + size(self.json));
        Cow::Borrowed(self.json)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.read())
    }
}

impl<'a> Object<'a, Metered<()>> for Metered<&'a Map<String, Value>> {
    type Node = Metered<&'a Value>;
    type MemberName = &'a str;
    type MembersIter = Box<dyn Iterator<Item = (&'a str, Self::Node)> + 'a>;

    fn len(&self) -> usize {
        self.json.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        Some(self.part(self.read().get(key)?, key.len() + 1))
    }

    fn members(&self) -> Self::MembersIter {
        let object = *self;
        let members = self.json.iter().inspect(|_| charge(METER.get().per_text));
        Box::new(members.map(move |(key, value)| (key.as_str(), object.part(value, key.len() + 1))))
    }
}

impl<'a> Array<'a, Metered<()>> for Metered<&'a Vec<Value>> {
    type Node = Metered<&'a Value>;
    type ElementsIter = Box<dyn Iterator<Item = Self::Node> + 'a>;

    fn len(&self) -> usize {
        self.json.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        let array = *self;
        Box::new(self.json.iter().map(move |item| array.part(item, 8)))
    }

    /// jsonschema's own hash ignores nesting, so it may compare all pairs of items, and the meter would not see that.
    fn is_unique(&self) -> bool {
        let (hasher, mut seen) = (RandomState::new(), HashMap::<u64, Vec<&Value>>::new());
        self.json.iter().all(|item| {
            let alike = seen.entry(hash(item, &hasher)).or_default();
            let is_new = !alike.iter().inspect(|other| charge(size(other))).any(|other| cmp::equal(item, other));
            alike.push(item);
            is_new
        })
    }
}

/// The same for values that JSON Schema takes to be equal, such as `1` and `1.0`, or `0` and `-0.0`.
fn hash(value: &Value, hasher: &RandomState) -> u64 {
    charge(READ + value.as_str().map_or(0, str::len));
    match value {
        Value::Number(number) => hasher.hash_one(number.as_f64().map(|number| (number + 0.0).to_bits())),
        Value::Array(items) => items.iter().fold(1, |all, item| hasher.hash_one((all, hash(item, hasher)))),
        Value::Object(members) => (members.iter().inspect(|(key, _)| charge(key.len())))
            .fold(0, |all, (key, value)| all ^ hasher.hash_one((key, hash(value, hasher)))),
        other => hasher.hash_one(other),
    }
}
