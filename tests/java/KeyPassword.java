import java.io.File;
import java.io.FileOutputStream;
import java.security.KeyStore;

/** KeyPassword FROM PASSWORD KEY_PASSWORD TO: gives a PKCS#12 store's key a password of its own, which keytool will not do. */
public class KeyPassword {
    public static void main(String[] arguments) throws Exception {
        char[] password = arguments[1].toCharArray();
        KeyStore store = KeyStore.getInstance(new File(arguments[0]), password);
        String alias = store.aliases().nextElement();
        store.setKeyEntry(alias, store.getKey(alias, password), arguments[2].toCharArray(), store.getCertificateChain(alias));
        try (FileOutputStream out = new FileOutputStream(arguments[3])) {
            store.store(out, password);
        }
    }
}
