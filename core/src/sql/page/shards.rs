//! Makes a page of shards that only SQL can reach. `inlay_gather` keeps no state: each call starts
//! again with the answers so far, and stops at the first question that has none yet.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::request::Request;
use super::source::Source;
use super::{Answer, Question, assemble};
use crate::common::json;
use crate::host::Access;
use crate::reading::query::{Bookmark, bookmark};
use crate::sql::Output;
use crate::sql::arguments::Arguments;
use crate::{Error, Result, VERSION};

/// The messages may change with any release.
#[derive(Serialize, Deserialize)]
struct Message<T> {
    version: String,
    body: T,
}

#[derive(Serialize, Deserialize)]
struct Reply<T = Answer> {
    /// Of the index's definition, which all shards must share.
    definition: u64,
    answer: T,
}

pub(in crate::sql) fn gather(arguments: &Arguments<'_>) -> Result<Output> {
    let (query, mut options) = (arguments.text("query").unwrap_or_default(), arguments.options()?);
    let rounds = json::parse::<Vec<Vec<Json>>>(&arguments.text("answers").unwrap_or("[]".into()))?;
    let rounds =
        rounds.ok_or_else(|| malformed("answers", "a list of lists of what inlay_shard gave"))?;
    let first = rounds.first().and_then(|round| round.first()?.as_str());
    let first = first.map(|reply| read::<Reply<IgnoredAny>>(reply, "answers")).transpose()?;
    let (mut rounds, mut after) = (rounds.into_iter(), options.split_off(&["after"]));
    let definitions = Vec::from_iter(first.map(|reply| reply.definition));
    let fingerprint = || bookmark::fingerprint(definitions.clone(), &query, &options);
    // A bookmark can be checked only once a shard has answered, and the first question needs none.
    let bookmark =
        if definitions.is_empty() { None } else { Bookmark::take(&mut after, fingerprint)? };
    let (request, mut open) = (Request::new(&query, options.clone())?, None);
    let page = assemble(&request, bookmark, &fingerprint, &mut |question| {
        let Some(round) = rounds.next() else {
            open = Some(question);
            return Err(Error::Interrupted);
        };
        let replies =
            round.iter().map(|reply| read::<Reply>(reply.as_str().unwrap_or_default(), "answers"));
        let replies = replies.collect::<Result<Vec<_>>>()?;
        if replies.iter().any(|reply| reply.definition != replies[0].definition) {
            let message =
                "the shards' indexes have different definitions; give them one with inlay_ensure";
            return Err(Error::Invalid(message.into()));
        }
        Ok(replies.into_iter().map(|reply| reply.answer).collect())
    });
    Ok(open.map_or(page, |question| Ok(json!({"question": write(question)}).to_string()))?.into())
}

pub(in crate::sql) fn shard(arguments: &Arguments<'_>) -> Result<Output> {
    let (index, query) =
        (arguments.open(Access::Read)?, arguments.text("query").unwrap_or_default());
    let question: Question = read(&arguments.required("question")?, "question")?;
    let number =
        arguments.required("shard")?.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let number =
        number.ok_or_else(|| malformed("shard", "the shard's place among the answers, from 1"))?;
    let request = Request::new(&query, arguments.options()?)?;
    let answer = Source::open_shard(&index, &request, number)?.answer(&question)?;
    let definition = bookmark::of_definition(index.index().definition());
    Ok(write(Reply { definition, answer }).into())
}

fn write(body: impl Serialize) -> String {
    serde_json::to_string(&Message { version: VERSION.into(), body })
        .expect("JSON values can be written")
}

fn read<T: serde::de::DeserializeOwned>(text: &str, argument: &str) -> Result<T> {
    let expected = "what inlay_gather or inlay_shard gave, unchanged";
    let Message { version, .. } =
        json::parse::<Message<IgnoredAny>>(text)?.ok_or_else(|| malformed(argument, expected))?;
    if version != VERSION {
        return Err(Error::Invalid(format!(
            "one server has Inlay {VERSION} and another {version}; install the same on all"
        )));
    }
    serde_json::from_str::<Message<T>>(text)
        .map(|message| message.body)
        .map_err(|_| malformed(argument, expected))
}

fn malformed(argument: &str, expected: &str) -> Error {
    Error::Invalid(format!("the argument \"{argument}\" must be {expected}"))
}
