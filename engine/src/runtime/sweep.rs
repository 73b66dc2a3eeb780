//! The background tasks that wake parked sagas: the timers, and the sweep behind everything else.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::timeout;

use super::Error;
use super::core::Core;
use super::message::Message;
use crate::history::{Custody, saga_id};
use crate::model::until;
use crate::store::OpenStreams;

pub(super) async fn fire_timers(core: Arc<Core>) {
    loop {
        let now = core.now();
        match core.registry.take_due(now) {
            Ok(id) => core.send_in_turn(&id, Message::Wake).await,
            Err(None) => core.registry.timers_changed.notified().await,
            Err(Some(next)) => {
                // The wall clock may jump, so it is looked at again as often as the sweep runs.
                let pause = until(next, now).min(core.sweep_every);
                _ = timeout(pause, core.registry.timers_changed.notified()).await;
            }
        }
    }
}

/// Recovers the sagas that were open at the start, then keeps looking for any left unattended.
pub(super) async fn sweep(core: Arc<Core>, open: OpenStreams) {
    wake_unattended(&core, open).await;
    loop {
        _ = timeout(core.sweep_every, core.sweep_now.notified()).await;
        if let Err(error) = sweep_once(&core).await {
            tracing::warn!(%error, "the sweep for unattended sagas failed");
        }
    }
}

async fn sweep_once(core: &Arc<Core>) -> Result<(), Error> {
    if core.is_held() && Custody::of(&*core.store).await? == Custody::Live {
        core.held.store(false, Ordering::SeqCst);
    }
    wake_unattended(core, core.store.open_streams().await?).await;
    if let Some(crew) = &core.crew {
        let owners = core.registry.find(|_, parked| parked.foreign.clone());
        owners.into_iter().for_each(|owner| crew.keep_an_eye_on(owner));
    }
    Ok(())
}

async fn wake_unattended(core: &Arc<Core>, open: OpenStreams) {
    for stream in open.streams {
        tokio::task::coop::consume_budget().await;
        let id = saga_id(&stream.name).filter(|id| !core.registry.is_attended(id, stream.length));
        if let Some(id) = id {
            core.send_in_turn(&id.into(), Message::Behind).await;
        }
    }
}
