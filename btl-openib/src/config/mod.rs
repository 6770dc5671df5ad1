//! What the user and the adapter files ask for. Nothing here touches a device.

mod ini;
mod params;
mod queues;
mod tuning;

pub use ini::Adapters;
pub use params::{Connector, OpenibParams};
pub use queues::{Queue, Queues, Supply};
pub use tuning::{Sourced, Tuning};

use weft_btl::Unusable;
use weft_mca::Settings;

/// The parameters and the adapter files, read and checked.
pub struct Config<'a> {
    pub settings: &'a Settings,
    pub params: OpenibParams,
    pub adapters: Adapters,
}

impl<'a> Config<'a> {
    pub fn read(settings: &'a Settings) -> Result<Self, Unusable> {
        let params = OpenibParams::read(settings)?;
        params.check().map_err(Unusable::Misconfigured)?;
        let adapters = Adapters::load(settings, &params.device_param_files.0)?;
        Ok(Self { settings, params, adapters })
    }

    /// Whether the `btl` parameter lists this transport by name.
    pub fn is_asked_for(&self) -> bool {
        let list = self.settings.iter().find(|setting| setting.name() == "btl");
        list.is_some_and(|list| {
            let mut names = list.value.split(',').map(str::trim);
            !list.value.starts_with('^') && names.any(|name| name.eq_ignore_ascii_case("openib"))
        })
    }
}
