//! Decides what the gate sees on an image: which folders are the image's, and which stay the
//! operator's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gate_sandbox::paths::{CA_BUNDLE, is_system};
use gate_workspace::host::{Host, HostImage};
use gate_workspace::project::Project;
use serde::{Deserialize, Serialize};

use crate::layer::resolve;
use crate::store::Unpacked;

/// The machine's programs and libraries are in these. They are hidden even if the image has none.
const SYSTEM: [&str; 11] =
    ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt", "nix", "gate"];
/// These stay the machine's, for the gate's own use. No sandbox has them.
const OPERATORS: [&str; 11] =
    ["proc", "sys", "dev", "tmp", "run", "var", "home", "root", "mnt", "media", "srv"];
/// The image's toolchains fetch dependencies as the operator would, with these.
const FOR_FETCHING: [&str; 5] =
    ["/etc/resolv.conf", "/etc/hosts", "/etc/passwd", "/etc/group", "/etc/gitconfig"];
/// What a container gets if its image sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// They lead to a toolchain or its libraries, so the image's values replace the operator's.
const OF_TOOLCHAINS: [&str; 11] = [
    "GOROOT",
    "RUSTUP_TOOLCHAIN",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "SSL_CERT_DIR",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
];
const NOWHERE: &str = "/nonexistent";

/// What the new root folder holds. All else is the machine's.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub image: HostImage,
    /// The image's files.
    pub root: PathBuf,
    /// For each place, what is shown there. Where that is missing, so is the place.
    pub places: BTreeMap<PathBuf, PathBuf>,
    /// The variables to set, or with None to unset.
    pub env: BTreeMap<String, Option<String>>,
}

impl Plan {
    /// `own` has paths that the gate must still reach, besides the project and HOME.
    pub fn new(
        host: &Host,
        project: &Project,
        image: &Unpacked,
        mut own: Vec<PathBuf>,
    ) -> Result<Self> {
        let mut plan = Self {
            image: HostImage {
                description: image.description.clone(),
                folder: image.folder.clone(),
                git: project.git.program().into(),
                places: BTreeMap::new(),
            },
            root: image.root.clone(),
            places: BTreeMap::new(),
            env: BTreeMap::new(),
        };
        let tops = image.root.read_dir()?.map(|entry| Ok(entry?.file_name()));
        for top in tops.chain(SYSTEM.map(|name| Ok(name.into()))).collect::<Result<Vec<_>>>()? {
            if OPERATORS.iter().all(|name| top != *name) {
                plan.places.insert(Path::new("/").join(&top), image.root.join(top));
            }
        }
        let searched = plan.set_variables(&image.env);

        own.extend([host.cwd.clone(), std::env::current_dir()?, project.top.clone()]);
        own.extend(project.repository.iter().flat_map(|it| [&it.git_dir, &it.common_dir]).cloned());
        own.extend(host.home.clone().filter(|home| !is_system(home)));
        own.extend(host.var("TMPDIR").map(PathBuf::from));
        own.extend(FOR_FETCHING.map(PathBuf::from));
        own.retain(|path| plan.is_the_images(path));
        for path in own {
            let is_a_system_folder = SYSTEM.iter().any(|top| path == Path::new("/").join(top));
            ensure!(!is_a_system_folder, "the image replaces {}; work elsewhere", path.display());
            plan.keep(path.clone(), &path);
        }
        caches(host).iter().for_each(|cache| plan.keep_cache(cache, &searched));
        host.certificate_file().iter().for_each(|file| plan.keep(CA_BUNDLE.into(), file));
        let shown = plan.places.iter();
        plan.image.places =
            shown.map(|(at, it)| (at.clone(), it.starts_with(&plan.root))).collect();
        Ok(plan)
    }

    fn is_the_images(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.places.contains_key(above))
    }

    /// Shows a file or folder of the machine's, if it is there.
    fn keep(&mut self, place: PathBuf, source: &Path) {
        self.places.extend(source.canonicalize().map(|real| (place, real)));
    }

    /// A toolchain fetches into the operator's cache, but the programs in it are the image's.
    fn keep_cache(&mut self, cache: &Path, searched: &[PathBuf]) {
        if !self.is_the_images(cache) || SYSTEM.iter().any(|top| cache == Path::new("/").join(top))
        {
            return;
        }
        self.places.remove(cache);
        self.keep(cache.into(), cache);
        for folder in searched.iter().filter(|folder| folder.starts_with(cache)) {
            let source = resolve(&self.root, folder, &mut |_| {});
            self.places.extend(source.map(|source| (folder.clone(), source)));
        }
    }

    /// `given` are the image's own. Returns the folders of `PATH`.
    fn set_variables(&mut self, given: &[String]) -> Vec<PathBuf> {
        let given = |name: &str| {
            given.iter().rev().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let folders = given("PATH").unwrap_or(USUAL_PATH).split(':');
        let searched = Vec::from_iter(folders.filter(|folder| self.show(folder.as_ref())));
        searched.iter().for_each(|folder| self.show_where_links_lead(folder.as_ref()));
        let path = searched.join(":");
        let mut shown = |name, usual| {
            Some(given(name).unwrap_or(usual))
                .filter(|it| self.show(it.as_ref()))
                .unwrap_or(NOWHERE)
        };
        let fixed = [
            ("PATH", path.as_str()),
            ("RUSTUP_HOME", shown("RUSTUP_HOME", "/root/.rustup")),
            ("GOTOOLCHAIN", "local"),
            ("PYTHONUSERBASE", shown("PYTHONUSERBASE", "/root/.local")),
            ("SSL_CERT_FILE", CA_BUNDLE),
        ];
        let fixed = fixed.map(|(name, value)| (name, Some(value)));
        let all = OF_TOOLCHAINS.map(|name| (name, given(name))).into_iter().chain(fixed);
        self.env = all.map(|(name, value)| (name.into(), value.map(String::from))).collect();
        searched.into_iter().map(PathBuf::from).collect()
    }

    /// A program may be a link into a home folder, as those of uv and pipx are.
    fn show_where_links_lead(&mut self, folder: &Path) {
        let root = self.root.clone();
        let mut passed = |place: &Path| {
            self.show(&Path::new("/").join(place));
        };
        // What can't be followed leads to no program.
        let entries = resolve(&root, folder, &mut passed).ok().and_then(|it| it.read_dir().ok());
        for entry in entries.into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                drop(resolve(&root, &folder.join(entry.file_name()), &mut passed));
            }
        }
    }

    /// Makes a path lead into the image, and says whether it could. A toolchain in a home folder,
    /// such as `/root/.cargo/bin`, is shown with its prefix.
    fn show(&mut self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix("/") else { return false };
        if inside.iter().any(|part| part == "..") {
            return false;
        } else if self.is_the_images(path) {
            return true;
        }
        let depth = if inside.starts_with("home") { 3 } else { 2 };
        let prefix: PathBuf = inside.iter().take(depth).collect();
        let source = self.root.join(&prefix);
        let is_there =
            prefix.iter().count() == depth && source.canonicalize().is_ok_and(|it| it == source);
        if is_there {
            self.places.insert(Path::new("/").join(prefix), source);
        }
        is_there
    }
}

/// Where Cargo and Go keep what they fetch.
fn caches(host: &Host) -> Vec<PathBuf> {
    let named = |name| host.var(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = |name| host.home.as_ref().map(|home| home.join(name));
    let cargo = named("CARGO_HOME").or(in_home(".cargo"));
    let go = named("GOPATH").or(in_home("go"));
    [cargo, go, named("GOMODCACHE"), named("GOCACHE")].into_iter().flatten().collect()
}
