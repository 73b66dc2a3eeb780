//! The three processes: starting them, and killing them.

use std::net::TcpListener;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use clap::ValueEnum;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::{Fallible, Role, Setup};

pub struct Fleet<'a> {
    setup: &'a Setup,
    members: Vec<Member>,
}

struct Member {
    role: Role,
    process: Child,
    kills: u32,
}

/// From below the range that the kernel hands out, so that nobody is given one during a restart.
pub fn free_ports() -> Fallible<[u16; 3]> {
    let listeners = (fastrand::u16(10_000..19_000)..20_000)
        .filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
    Ok(listeners.take(3).collect::<Vec<_>>().try_into().map_err(|_| "no free ports")?)
}

async fn spawn(setup: &Setup, role: Role) -> Fallible<Child> {
    let mut process = Command::new(std::env::current_exe()?)
        .args(["--serve", &format!("{role:?}").to_lowercase()])
        .env(Setup::VARIABLE, serde_json::to_string(setup)?)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let says_ready = process.stdout.as_mut().ok_or("no pipe")?.read_u8().await;
    says_ready.map_err(|_| format!("{role:?} did not start"))?;
    Ok(process)
}

impl<'a> Fleet<'a> {
    pub async fn start(setup: &'a Setup) -> Fallible<Self> {
        let mut members = Vec::new();
        for &role in Role::value_variants() {
            members.push(Member { role, process: spawn(setup, role).await?, kills: 0 });
        }
        Ok(Self { setup, members })
    }

    /// Runs `work`, killing and restarting a process about once every `interval` milliseconds.
    pub async fn harass<T>(
        &mut self,
        interval: Option<u64>,
        seed: u64,
        work: impl Future<Output = Fallible<T>>,
    ) -> Fallible<T> {
        let Some(interval) = interval else { return work.await };
        let (mut work, mut random) = (pin!(work), fastrand::Rng::with_seed(seed));
        loop {
            let pause = Duration::from_millis(random.u64(..=interval.saturating_mul(2)));
            if let Ok(done) = tokio::time::timeout(pause, &mut work).await {
                return done;
            }
            let victim = &mut self.members[random.usize(..3)];
            let mut restart = pin!(async {
                victim.process.kill().await?;
                victim.process = spawn(self.setup, victim.role).await?;
                victim.kills += 1;
                Fallible::Ok(())
            });
            tokio::select! {
                restarted = &mut restart => restarted?,
                done = &mut work => return restart.await.and(done),
            }
        }
    }

    /// Ends the processes, and says how often each was killed before.
    pub async fn stop(self) -> Fallible<Vec<(Role, u32)>> {
        let mut kills = Vec::new();
        for mut member in self.members {
            member.process.kill().await?;
            kills.extend((member.kills > 0).then_some((member.role, member.kills)));
        }
        Ok(kills)
    }
}
