//! The services behind the ports, each with a SQLite database of its own.

mod provider;
mod seats;

use example_support::{Fallible, Request, Service, Site};
use serde::{Deserialize, Serialize};

use crate::ports::{App, Register};
pub use provider::Provider;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    /// Sets the activity up.
    pub activity: Option<Activity>,
    #[serde(default)]
    pub pays: Pays,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Activity {
    pub seats: u32,
    pub cents: u32,
}

/// What the member and the provider do once the payment is open.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pays {
    #[default]
    InTime,
    /// In time, and no callback comes.
    CallbackLost,
    /// In time, and the callback comes only after a poll has found the payment.
    CallbackSlow,
    /// After the payment was closed.
    Late,
    Never,
}

pub struct Services {
    pub seats: Service,
    pub provider: Provider,
}

impl Services {
    /// Opens the services, and sets up those of the requests' scenes that are new.
    pub async fn open(site: &Site, requests: &[Request<Register, Scene>]) -> Fallible<Self> {
        let seats = Service::open(site, "seats", include_str!("seats.sql")).await?;
        let provider = Service::open(site, "checkouts", include_str!("provider.sql")).await?;
        let scenes = || requests.iter().filter_map(|it| Some((it, it.scene.as_ref()?)));
        let activities =
            scenes().filter_map(|(it, scene)| Some((&it.input.activity, scene.activity.as_ref()?)));
        seats.stage(activities).await?;
        provider.stage(scenes().map(|(it, scene)| (&it.id, scene.pays))).await?;
        Ok(Self { seats, provider: Provider(provider) })
    }

    pub fn app(&self) -> App {
        let seats = seats::Adapter(self.seats.clone());
        App { seats: Box::new(seats), payments: Box::new(self.provider.clone()) }
    }
}
