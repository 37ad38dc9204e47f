//! Keeps unpacked images in the cache. One gate fetches an image while others wait for it, and it
//! counts as there only once it is whole.
//!
//! ```text
//! image-DIGEST/lock        held by whoever fetches it
//! image-DIGEST/draft/      what that has so far
//! image-DIGEST/ready/      `root`, and `facts.json`
//! ```

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use gate_config::{Image, Size};
use gate_sandbox::files;
use gate_workspace::cache::{Cache, IMAGE_LOCK, IMAGE_PREFIX, digest};
use gate_workspace::host::Host;
use gate_workspace::{Event, Interrupted, Operator, usage};
use oci_spec::image::ImageConfiguration;
use serde::{Deserialize, Serialize};

use crate::layer::{SIZE_VARIABLE, Unpacker};
use crate::source::{Source, this_platform};

const USUAL_SIZE: Size = Size(16 << 30);
/// Goes up when the same image would be unpacked in another way.
const FORMAT: u32 = 1;
const MOST_LAYERS: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_SILENCE: Duration = Duration::from_secs(180);
const FACTS: &str = "facts.json";
const ROOT: &str = "root";

/// An image in the cache.
pub struct Unpacked {
    /// What the cache evicts as a whole.
    pub(crate) folder: PathBuf,
    /// Its files.
    pub(crate) root: PathBuf,
    /// Its variables, each as `NAME=VALUE`.
    pub(crate) env: Vec<String>,
    /// For the report: the config's name for it, and what that led to on this machine.
    pub(crate) description: String,
}

#[derive(Serialize, Deserialize)]
struct Facts {
    manifest: String,
    env: Vec<String>,
}

/// One fetch, which has a thread of its own because a read from the network can't be cancelled.
struct Fetch {
    host: Host,
    image: Image,
    project: PathBuf,
    folder: PathBuf,
    most_bytes: u64,
    steps: Sender<Step>,
}

enum Step {
    /// The layers have so many bytes.
    Total(u64),
    /// So many more were read. Zero only shows that the work goes on.
    Read(u64),
    Ended(Result<Facts>),
}

/// Fetches and unpacks the image, unless the cache has it. `project` is the config's folder.
pub fn get(operator: Operator, cache: &Cache, project: &Path, image: &Image) -> Result<Unpacked> {
    let name = digest(&(&image.digest, this_platform(), FORMAT));
    let folder = cache.root.join(format!("{IMAGE_PREFIX}{name}"));
    let Facts { manifest, env } = match facts_in(&folder) {
        Some(facts) => facts,
        None => fetch(operator, project, image, &folder)
            .with_context(|| format!("could not fetch the image {}", image.name))?,
    };
    // The cache evicts by this time.
    files::set_time(&folder, SystemTime::now()).context("date the image")?;
    let chosen = Some(format!(", {manifest}")).filter(|_| manifest != image.digest);
    let description = format!("{image} ({}{})", this_platform(), chosen.unwrap_or_default());
    Ok(Unpacked { root: folder.join("ready").join(ROOT), folder, env, description })
}

fn facts_in(folder: &Path) -> Option<Facts> {
    let ready = Some(folder.join("ready")).filter(|ready| ready.join(ROOT).is_dir())?;
    serde_json::from_slice(&fs::read(ready.join(FACTS)).ok()?).ok()
}

fn fetch(operator: Operator, project: &Path, image: &Image, folder: &Path) -> Result<Facts> {
    let Operator { host, cancel, observer } = operator;
    let size = host.var(SIZE_VARIABLE).map_or(Ok(USUAL_SIZE), |it| it.to_string_lossy().parse());
    let Size(most_bytes) = size.map_err(|why| usage(format!("{SIZE_VARIABLE}: {why}")))?;
    let what = format!("the image {}", image.name);
    observer(Event::Fetching(&what));
    let (steps, received) = mpsc::channel();
    let fetch = Fetch {
        host: host.clone(),
        image: image.clone(),
        project: project.into(),
        folder: folder.into(),
        most_bytes,
        steps,
    };
    std::thread::Builder::new().spawn(move || fetch.tell(Step::Ended(fetch.run())))?;
    let mut done = 0;
    let mut total = 0;
    let mut last_heard = Instant::now();
    while !cancel.is_set() {
        match received.recv_timeout(POLL_INTERVAL) {
            Ok(Step::Ended(result)) => return result,
            Ok(Step::Total(bytes)) => total = bytes,
            Ok(Step::Read(0)) => {}
            Ok(Step::Read(bytes)) => {
                done = total.min(done + bytes);
                observer(Event::Downloaded { what: &what, done, total });
            }
            Err(RecvTimeoutError::Timeout) if last_heard.elapsed() < LONGEST_SILENCE => continue,
            Err(_) => bail!("nothing has come for {} s", last_heard.elapsed().as_secs()),
        }
        last_heard = Instant::now();
    }
    Err(Interrupted.into())
}

impl Fetch {
    fn tell(&self, step: Step) {
        // With nobody to hear, the gate is about to exit.
        drop(self.steps.send(step));
    }

    fn run(&self) -> Result<Facts> {
        fs::create_dir_all(&self.folder)?;
        let lock = File::create(self.folder.join(IMAGE_LOCK))?;
        while let Err(error) = lock.try_lock() {
            ensure!(matches!(error, TryLockError::WouldBlock), error);
            self.tell(Step::Read(0));
            std::thread::sleep(POLL_INTERVAL);
        }
        if let Some(facts) = facts_in(&self.folder) {
            return Ok(facts);
        }
        let [draft, ready] = ["draft", "ready"].map(|name| self.folder.join(name));
        files::remove(&draft).and_then(|()| files::remove(&ready))?;
        fs::create_dir_all(draft.join(ROOT))?;
        let facts = self.fill(&draft).or_else(|error| {
            files::remove(&draft)?;
            Err(error)
        })?;
        fs::write(draft.join(FACTS), serde_json::to_vec(&facts)?)?;
        // Or a power cut could leave empty files in an image that reads as whole.
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&lock)?;
        fs::rename(draft, ready)?;
        Ok(facts)
    }

    fn fill(&self, draft: &Path) -> Result<Facts> {
        let mut source = Source::new(&self.host, &self.project, &self.image.name)?;
        let (manifest, digest) = source.manifest(&self.image.digest)?;
        let config = source.read(manifest.config().digest().as_ref(), false)?;
        let config: ImageConfiguration =
            serde_json::from_slice(&config).context("its config is not that of an image")?;
        let platform = format!("{}/{}", config.os(), config.architecture());
        ensure!(platform == this_platform(), "it is for {platform}, not {}", this_platform());
        let layers = manifest.layers();
        ensure!(layers.len() <= MOST_LAYERS, "it has over {MOST_LAYERS} layers");
        let total = layers.iter().fold(0, |sum, layer| layer.size().saturating_add(sum));
        ensure!(
            total <= self.most_bytes,
            "its layers are over {} MiB; to allow more, set {SIZE_VARIABLE}",
            self.most_bytes >> 20
        );
        self.tell(Step::Total(total));

        let root = draft.join(ROOT);
        let mut unpacker = Unpacker::new(&root, self.most_bytes);
        for layer in layers {
            let blob = source.layer(layer, draft, &|bytes| self.tell(Step::Read(bytes)))?;
            unpacker
                .apply(blob, layer.media_type().as_ref(), &|| self.tell(Step::Read(0)))
                .with_context(|| format!("in the layer {}", layer.digest()))?;
        }
        unpacker.finish()?;
        let env = config.config().as_ref().and_then(|settings| settings.env().clone());
        Ok(Facts { manifest: digest, env: env.unwrap_or_default() })
    }
}
