//! A folder in which a test makes its files with the usual tools.

use std::path::PathBuf;
use std::process::Command;

pub(crate) const NAMES: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1";
pub(crate) const P_256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn new(name: &str) -> Self {
        let path = std::env::temp_dir().join(format!("kloop-logins-{}-{name}", std::process::id()));
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    /// It has `ca.pem` and `ca.key`.
    pub(crate) fn with_authority(name: &str) -> Self {
        let folder = Self::new(name);
        folder.run(&format!(
            "openssl req -x509 -newkey {P_256} -nodes -subj /CN={name} -keyout ca.key -out ca.pem"
        ));
        folder
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().to_owned()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// A command in this folder, with this folder's settings for Kerberos.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).envs(self.variables());
        command
    }

    pub(crate) fn variables(&self) -> [(&str, String); 4] {
        [
            ("KRB5_CONFIG", self.path("krb5.conf")),
            ("KRB5_KDC_PROFILE", self.path("krb5.conf")),
            ("KRB5CCNAME", self.path("tickets")),
            ("LC_ALL", "C.UTF-8".to_owned()),
        ]
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        let output = self.command(line).output().expect(line);
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Makes `NAME.pem` and `NAME.key`.
    pub(crate) fn issue(&self, name: &str, key: &str, extensions: &str, options: &str) {
        self.write("extensions", extensions);
        self.run(&format!(
            "openssl req -new -newkey {key} -nodes -subj /CN=localhost -keyout {name}.key -out request"
        ));
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.run(&format!(
            "openssl x509 -req -in request -CA ca.pem -CAkey ca.key -out {name}.pem {extensions} {options}"
        ));
    }

    pub(crate) fn keytool(&self, arguments: &str) {
        self.run(&format!("keytool -J-XX:TieredStopAtLevel=1 -noprompt {arguments}"));
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).unwrap();
    }
}
