//! Finding the image that a line names.

use std::path::{self, Path, PathBuf};

use crate::limits::within_text_limit;
use crate::{Error, ImageRef};

/// The usual name, and those that Flickr's archives unpack to.
const IMAGE_FOLDERS: [&str; 5] = ["images", "Images", "Flicker8k_Dataset", "flickr30k-images", "flickr30k_images"];

pub(super) struct Resolver {
    /// Absolute folders, in the order they are tried. Never empty.
    folders: Vec<PathBuf>,
    /// The folder above the file's, unless the user has said where the images are.
    parent: Option<PathBuf>,
}

impl Resolver {
    pub fn new(file: &Path, images: Option<&Path>) -> Result<Self, Error> {
        let folders = match images {
            Some(images) if !images.is_dir() => return Err(Error::MissingImageFolder { path: images.to_owned() }),
            Some(images) => vec![path::absolute(images).map_err(Error::reading(images))?],
            None => {
                let mut folder = path::absolute(file).map_err(Error::reading(file))?;
                folder.pop();
                let inside = IMAGE_FOLDERS.iter().map(|name| folder.join(name)).filter(|inside| inside.is_dir());
                [folder.clone()].into_iter().chain(inside).collect()
            }
        };
        Ok(Self { parent: folders[0].parent().filter(|_| images.is_none()).map(Path::to_owned), folders })
    }

    /// The file that `name` means, if there is one.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let search = |name: &str| self.folders.iter().map(|folder| join(folder, name)).find(|path| path.is_file());
        search(name).or_else(|| name.contains('\\').then(|| search(&name.replace('\\', "/")))?)
    }

    /// A missing image gets the first path that was tried: scoring captions needs no images.
    pub fn resolve(&self, name: &str) -> Result<ImageRef, String> {
        // A table often gives only an image's stem.
        let extensions = ["jpg", "png"].into_iter().filter(|_| Path::new(name).extension().is_none());
        let names = [name.into()].into_iter().chain(extensions.map(|extension| format!("{name}.{extension}")));
        self.resolve_among(&Vec::<String>::from_iter(names), &[])
    }

    /// The first of `names` that is there, directly or in one of `subfolders`; if none is, the first.
    /// A data set's archives often unpack beside the folder of its annotations, so that is looked in too.
    pub fn resolve_among(&self, names: &[impl AsRef<str>], subfolders: &[&str]) -> Result<ImageRef, String> {
        let name = within_text_limit(names[0].as_ref(), "image")?;
        let roots = || self.folders.iter().map(PathBuf::as_path).chain(self.parent.as_deref());
        let found = names.iter().map(AsRef::as_ref).find_map(|name| {
            let mut inside =
                subfolders.iter().flat_map(|folder| roots().map(move |root| join(&root.join(folder), name)));
            Some((name, self.find(name).or_else(|| inside.find(|path| path.is_file()))?))
        });
        let (name, path) = found.unwrap_or_else(|| (name, join(&self.folders[0], name)));
        Ok(ImageRef { name: name.to_owned(), path })
    }
}

/// Going through the components drops each `./`, so that one file has one spelling.
fn join(folder: &Path, name: &str) -> PathBuf {
    folder.join(name).components().collect()
}
