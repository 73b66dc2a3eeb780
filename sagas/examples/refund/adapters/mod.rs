//! The services behind the ports, each with a SQLite database of its own.

mod ledger;
mod provider;

use example_support::{Fallible, Request, Service, Site};
use serde::{Deserialize, Serialize};

use crate::ports::{App, Refund};
pub use provider::Bank;

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    /// Sets the payment up, with this many cents.
    pub paid: Option<u32>,
    #[serde(default)]
    pub provider: Answer,
}

/// What the provider does with the refund.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    #[default]
    Pays,
    /// It pays, and no callback comes.
    CallbackLost,
    /// It refuses at once.
    Declines,
    /// It takes the refund, which then fails.
    Bounces,
    /// It takes the refund, and never decides.
    Silent,
}

pub struct Services {
    pub ledger: Service,
    pub bank: Bank,
}

impl Services {
    /// Opens the services, and sets up those of the requests' scenes that are new.
    pub async fn open(site: &Site, requests: &[Request<Refund, Scene>]) -> Fallible<Self> {
        let ledger = Service::open(site, "ledger", include_str!("ledger.sql")).await?;
        let bank = Service::open(site, "bank", include_str!("provider.sql")).await?;
        let scenes = || requests.iter().filter_map(|it| Some((it, it.scene.as_ref()?)));
        ledger.stage(scenes().filter_map(|(it, s)| Some((&it.input.payment, s.paid?)))).await?;
        bank.stage(scenes().map(|(it, scene)| (&it.id, scene.provider))).await?;
        Ok(Self { ledger, bank: Bank(bank) })
    }

    pub fn app(&self) -> App {
        let ledger = ledger::Adapter(self.ledger.clone());
        App { ledger: Box::new(ledger), provider: Box::new(self.bank.clone()) }
    }
}
