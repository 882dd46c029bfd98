//! What people give as certificates and keys. `tests/logins/` has the encodings that other tools write.

use std::path::PathBuf;

use super::*;

pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn new(name: &str) -> Self {
        let path = std::env::temp_dir().join(format!("kloop-{name}-{}", std::process::id()));
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub(super) fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Pem {
        std::fs::write(self.0.join(name), text).unwrap();
        Pem::file(self.0.join(name))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).unwrap();
    }
}

fn problem(chain: Pem, key: Pem) -> String {
    TlsServerConfig::new(TlsIdentity::new(chain, key))
        .build()
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default()
}

#[test]
fn pem_works_as_people_save_it() {
    let issued = AUTHORITY.issue("x", &[], 3000);
    let both =
        format!("\u{feff}Bag Attributes\n    friendlyName: x\n{}{}{}", issued.1, issued.0, AUTHORITY.root());
    for line_break in ["\n", "\r\n", "\r", " \n\n", " "] {
        let text = Pem::text(both.replace('\n', line_break));
        assert_eq!(problem(text.clone(), text), "", "{line_break:?}");
    }
    let in_utf_16 = Pem::text(Vec::from_iter(both.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(problem(in_utf_16.clone(), in_utf_16), "");
}

#[test]
fn anything_else_is_named_with_its_remedy() {
    let ([ours, other], folder) = ([(); 2].map(|()| AUTHORITY.issue("x", &[], 3000)), Folder::new("pem"));
    for (key, says) in [
        (Pem::text(other.1), &["does not match", "the key that it was issued for"][..]),
        (folder.write("store.jks", b"\xfe\xed\xfe\xed\0\0\0\x02"), &["store.jks", "Java keystore"]),
        (Pem::text(b"\x30\x82\x01\x00\x02\x01\x03"), &["PKCS#12"]),
        (Pem::text(b"\x30\x2e\x02\x01\x00"), &["DER"]),
        (Pem::text(&*ours.0), &["no PRIVATE KEY section"]),
        (Pem::text(""), &["no PEM section"]),
        (Pem::text(ours.1.replace("\n-----END", "!\n-----END")), &["damaged"]),
        (Pem::text(ours.1.replace("PRIVATE", "ENCRYPTED PRIVATE")), &["give its key_password"]),
        (Pem::file("missing.key"), &["cannot read", "missing.key"]),
        (Pem::file(&ours.1), &["PEM text that was given as a path"]),
    ] {
        let problem = problem(Pem::text(&*ours.0), key);
        assert_says(&problem, says);
        assert!(!problem.contains(ours.1.lines().nth(1).unwrap()));
    }
    assert_says(
        &TlsClientConfig::new().system_roots(false).build().unwrap_err(),
        &["the roots", "there are none"],
    );
}
