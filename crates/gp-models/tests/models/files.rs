//! `save` and `load`, and what they do to the files that are already there.

use std::fs;
use std::io::ErrorKind;

use gp_models::prelude::*;
use tempfile::tempdir;

use crate::regression;

fn fit() -> Posterior<Matern52> {
    let (x, y) = regression(12, 1, 0);
    Gp::default().fit(&x, &y).unwrap()
}

fn kind<T>(outcome: Result<T, GpError>) -> ErrorKind {
    match outcome {
        Err(GpError::File { kind, .. }) => kind,
        _ => panic!("it should have failed on its file"),
    }
}

#[test]
fn a_file_holds_the_model_and_a_bad_one_is_named() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model.json");
    let load = || Posterior::<Matern52>::load(&path);
    assert_eq!(kind(load()), ErrorKind::NotFound);
    let fit = fit();
    fit.save(&path).unwrap();
    assert_eq!(load().unwrap().predict([0.3]), fit.predict([0.3]));
    assert_eq!(kind(Posterior::<Rbf>::load(&path)), ErrorKind::InvalidData);

    fit.model().save(&path).unwrap();
    assert_eq!(&Gp::<Matern52>::load(&path).unwrap(), fit.model());
    assert!(load().unwrap_err().to_string().contains("model.json"));
    assert_eq!(kind(fit.save(folder.path())), ErrorKind::InvalidInput);
    assert_eq!(kind(fit.save(folder.path().join("no/such.json"))), ErrorKind::NotFound);
}

#[test]
fn what_would_not_load_is_not_saved_and_the_old_file_stays() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model.json");
    fs::write(&path, "old").unwrap();
    let model = Gp::new(Rbf::ard().with_variance(f64::NAN));
    assert_eq!(kind(model.save(&path)), ErrorKind::InvalidData);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn saving_keeps_permissions_follows_links_and_refuses_other_kinds_of_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let fit = fit();
    fs::create_dir(at("models")).unwrap();
    symlink("models/new.json", at("latest")).unwrap();
    symlink("latest", at("link")).unwrap();
    fit.save(at("link")).unwrap();
    for mode in [0o600, 0o640, 0o666] {
        fs::write(at("models/new.json"), "old").unwrap();
        fs::set_permissions(at("models/new.json"), fs::Permissions::from_mode(mode)).unwrap();
        fit.save(at("link")).unwrap();
        assert_eq!(fs::metadata(at("models/new.json")).unwrap().permissions().mode() & 0o777, mode);
        assert!(Posterior::<Matern52>::load(at("models/new.json")).is_ok());
    }
    assert!(at("link").is_symlink() && at("latest").is_symlink());

    let _socket = std::os::unix::net::UnixListener::bind(at("socket")).unwrap();
    assert_eq!(kind(fit.save(at("socket"))), ErrorKind::InvalidInput);
    symlink("loop", at("loop")).unwrap();
    assert!(fit.save(at("loop")).is_err() && at("loop").is_symlink());
}
