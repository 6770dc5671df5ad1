//! A kind of transport: its name, its parameters, and how its modules are opened.

use crate::{Btl, Job, Operations};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use weft_mca::{Parameter, Params, Settings, Value};

/// A kind of transport, whether it is linked in or loaded as a plugin.
pub trait Component {
    /// As written in `--mca btl NAME`.
    const NAME: &'static str;
    /// Other names that select it.
    const ALIASES: &'static [&'static str] = &[];
    type Params: Params;

    /// Makes one module for each port or interface that the job can use.
    fn open(job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable>;

    /// Refuses parameters that are valid one by one but not together. It runs before the job is
    /// launched, perhaps on another host, so it must not depend on the hardware.
    fn check(_settings: &Settings) -> Result<(), Unusable> {
        Ok(())
    }

    /// The hardware that it finds here, for `weft info`.
    fn devices(_settings: &Settings) -> Result<Vec<Device>, Unusable> {
        Ok(Vec::new())
    }
}

/// A [`Component`] as a value, so that linked and loaded ones can share a list.
pub trait Provider {
    fn name(&self) -> &str;

    fn aliases(&self) -> &[&str] {
        &[]
    }

    /// Each parameter's declaration, and the value that `settings` give it.
    fn parameters(&self, settings: &Settings) -> Result<Vec<Parameter>, Unusable>;

    fn check(&self, settings: &Settings) -> Result<(), Unusable>;

    fn devices(&self, settings: &Settings) -> Result<Vec<Device>, Unusable>;

    fn open(&self, job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable>;
}

/// The provider of a component that is linked in.
pub struct Linked<C>(PhantomData<C>);

impl<C> Linked<C> {
    pub const PROVIDER: Self = Self(PhantomData);
}

impl<C: Component> Provider for Linked<C> {
    fn name(&self) -> &str {
        C::NAME
    }

    fn aliases(&self) -> &[&str] {
        C::ALIASES
    }

    fn parameters(&self, settings: &Settings) -> Result<Vec<Parameter>, Unusable> {
        Ok(C::Params::describe(settings))
    }

    fn check(&self, settings: &Settings) -> Result<(), Unusable> {
        C::check(settings)
    }

    fn devices(&self, settings: &Settings) -> Result<Vec<Device>, Unusable> {
        C::devices(settings)
    }

    fn open(&self, job: &Job, settings: &Settings) -> Result<Vec<Box<dyn Btl>>, Unusable> {
        C::open(job, settings)
    }
}

/// Why a component has no modules to offer. The text is shown to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Unusable {
    /// This host lacks what it needs. The job goes on without it, unless it was asked for by name.
    #[error("{0}")]
    Absent(String),
    /// What the user asked for cannot be done. The job stops.
    #[error("{0}")]
    Misconfigured(String),
}

impl From<weft_mca::Error> for Unusable {
    fn from(error: weft_mca::Error) -> Self {
        Self::Misconfigured(error.to_string())
    }
}

/// An adapter, port or interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub facts: Vec<Fact>,
}

/// One value that a device has or will be used with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub value: String,
    /// Where the value came from, such as a file and line. It may be empty.
    pub source: String,
}

const SEND: i64 = 1;
const PUT: i64 = 2;
const GET: i64 = 4;
/// Above every bit that Open MPI uses.
const PREFER_PUT: i64 = 1 << 30;

/// Open MPI's other flags. They are accepted, and choose nothing here.
const OPEN_MPI_FLAGS: &str = "accelerator-async-recv accelerator-async-send accelerator-get \
    accelerator-put atomic-am atomics cuda-async-recv cuda-async-send cuda-get cuda-put failover \
    fetching-atomics get_am hetero-rdma inplace need-ack need-csum put-am rdma-flush \
    rdma-remote-completion signaled static";

/// The type of `btl_*_flags`: names or numbers, separated by commas. Sending is always allowed.
impl Value for Operations {
    const TYPE: &'static str = "unsigned_int";
    const CHOICES: &'static [(i64, &'static str)] =
        &[(SEND, "send"), (PUT, "put"), (GET, "get"), (PREFER_PUT, "prefer-put")];

    fn parse(text: &str) -> Result<Self, String> {
        let mut bits = 0;
        for word in Vec::<String>::parse(&text.to_ascii_lowercase())? {
            bits |= match Self::CHOICES.iter().find(|(_, name)| *name == word) {
                Some(&(bit, _)) => bit,
                None if OPEN_MPI_FLAGS.split(' ').any(|name| name == word) => 0,
                None => u32::parse(&word)
                    .map_err(|_| "expected a list of send, put, get and prefer-put")?
                    .into(),
            };
        }
        Ok(Self { put: bits & PUT != 0, get: bits & GET != 0, prefers_put: bits & PREFER_PUT != 0 })
    }

    fn show(&self) -> String {
        let flags = Self::CHOICES.iter().zip([true, self.put, self.get, self.prefers_put]);
        flags.filter_map(|(&(_, name), on)| on.then_some(name)).collect::<Vec<_>>().join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_names_or_numbers_and_may_be_open_mpis() {
        for text in ["send,PUT", "3", "0x1, put", "put,inplace,rdma-remote-completion"] {
            assert_eq!(Operations::parse(text).unwrap().show(), "send,put", "{text}");
        }
        let all = Operations { put: true, get: true, prefers_put: true };
        assert_eq!(Operations::parse(&all.show()), Ok(all));
        assert!(Operations::parse("send,pull").is_err());
    }
}
