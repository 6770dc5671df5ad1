//! Turns settings into typed values, and into a description of each parameter.

use crate::{Declaration, Error, Origin, Setting, Settings, Value};
use serde::{Deserialize, Serialize};

/// A struct of parameters. [`params!`](crate::params) implements it.
pub trait Params: Sized {
    /// Passes each field through `reader`.
    fn declare(reader: &mut Reader<'_>) -> Self;

    /// Each parameter's declaration, and the value that `settings` give it.
    fn describe(settings: &Settings) -> Vec<Parameter> {
        Reader::run::<Self>(settings).1
    }
}

/// For a component that has no parameters.
impl Params for () {
    fn declare(_: &mut Reader<'_>) {}
}

/// A parameter and its value, with the type erased.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub declaration: Declaration,
    /// As `ompi_info` spells it.
    pub type_name: String,
    /// The number and name of each member of an enumeration.
    pub choices: Vec<(i64, String)>,
    pub default: String,
    pub value: String,
    /// The setting that won, if there was any.
    pub setting: Option<Setting>,
    /// Why the settings were refused. `value` is then the default.
    pub error: Option<Error>,
}

impl Parameter {
    /// Where its value came from, in words.
    pub fn source(&self) -> String {
        self.setting
            .as_ref()
            .map_or_else(|| "default".to_owned(), |setting| setting.origin.to_string())
    }
}

/// Resolves the fields of one [`Params`] struct.
pub struct Reader<'a> {
    settings: &'a Settings,
    parameters: Vec<Parameter>,
}

impl<'a> Reader<'a> {
    /// The values that `settings` give, or the first thing wrong with them.
    pub fn read<P: Params>(settings: &'a Settings) -> Result<P, Error> {
        let (values, parameters) = Self::run(settings);
        parameters.into_iter().find_map(|parameter| parameter.error).map_or(Ok(values), Err)
    }

    /// Where the parameter that `P` declares as `name` was set.
    ///
    /// # Panics
    /// If `P` declares no such parameter.
    pub fn origin<P: Params>(settings: &'a Settings, name: &str) -> Option<Origin> {
        let found = P::describe(settings).into_iter().find(|p| p.declaration.answers_to(name));
        let parameter = found.unwrap_or_else(|| panic!("{name} is not declared here"));
        parameter.setting.map(|setting| setting.origin)
    }

    fn run<P: Params>(settings: &'a Settings) -> (P, Vec<Parameter>) {
        let mut reader = Self { settings, parameters: Vec::new() };
        (P::declare(&mut reader), reader.parameters)
    }

    /// The value of one field. After a mistake, which is recorded, it is the default.
    pub fn field<T: Value>(&mut self, declaration: Declaration, default: T) -> T {
        let candidates: Vec<_> = self.settings.of(&declaration).collect();
        let shown_default = default.show();
        let (value, error) = match resolve(&declaration, &candidates) {
            Ok(value) => (value.unwrap_or(default), None),
            Err(error) => (default, Some(error)),
        };
        self.parameters.push(Parameter {
            type_name: T::TYPE.to_owned(),
            choices: T::CHOICES.iter().map(|&(number, name)| (number, name.to_owned())).collect(),
            default: shown_default,
            value: value.show(),
            setting: candidates.first().map(|&setting| setting.clone()),
            error,
            declaration,
        });
        value
    }
}

/// The value of the first, and so strongest, of `candidates`.
fn resolve<T: Value>(
    declaration: &Declaration,
    candidates: &[&Setting],
) -> Result<Option<T>, Error> {
    let Some(winner) = candidates.first() else { return Ok(None) };
    check_agreement(declaration, candidates, |text| T::parse(text).map(|value| value.show()))?;
    let value = T::parse(&winner.value).map_err(|reason| Error::invalid(winner, reason))?;
    match declaration.limits() {
        Some(limits) if value.number().is_some_and(|number| !declaration.admits(number)) => {
            Err(Error::invalid(winner, format!("expected {limits}")))
        }
        _ => Ok(Some(value)),
    }
}

/// Refuses two settings in one place that mean different things. `4k` and `4096` agree.
fn check_agreement(
    declaration: &Declaration,
    candidates: &[&Setting],
    meaning: fn(&str) -> Result<String, String>,
) -> Result<(), Error> {
    for &[first, second] in candidates.array_windows() {
        if first.origin.shares_place_with(&second.origin)
            && meaning(&first.value) != meaning(&second.value)
        {
            let (first, second) = (Box::new(first.clone()), Box::new(second.clone()));
            return Err(Error::Conflict { parameter: declaration.name.clone(), first, second });
        }
    }
    Ok(())
}
