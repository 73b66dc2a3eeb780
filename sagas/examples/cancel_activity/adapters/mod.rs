//! The services behind the ports, each with a SQLite database of its own.

mod activities;
mod payments;

use std::sync::Arc;

use example_support::{Fallible, Service, Site};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::ports::App;

/// An activity before it is cancelled.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    pub paid: Vec<Payment>,
    pub trouble: Option<Trouble>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payment {
    pub member: String,
    pub cents: u32,
}

/// What goes wrong at the payment service.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// The refund records are created, but the reply is lost.
    LostReply,
    /// A refund is paid, and the engine dies before it hears so.
    Crash,
    /// The organiser's account is short, until the fourth attempt.
    LateFunds,
    /// It stays short.
    NoFunds,
}

pub struct Services {
    pub activities: Service,
    pub payments: Service,
    /// Notified when a scene calls for a crash.
    pub crash: Arc<Notify>,
}

impl Services {
    /// Opens the services, and sets up those of these activities that are new.
    pub async fn open(site: &Site, scenes: &[(&String, &Scene)]) -> Fallible<Self> {
        let payments = Service::open(site, "payments", include_str!("payments.sql")).await?;
        let activities = Service::open(site, "activities", include_str!("activities.sql")).await?;
        payments.stage(scenes.iter().copied()).await?;
        activities.stage(scenes.iter().map(|(activity, _)| (*activity, ()))).await?;
        Ok(Self { activities, payments, crash: Arc::default() })
    }

    pub async fn app(&self) -> Fallible<App> {
        let payments = payments::Adapter::new(self.payments.clone(), self.crash.clone()).await?;
        let activities = activities::Adapter(self.activities.clone());
        Ok(App { activities: Box::new(activities), payments: Box::new(payments) })
    }
}
