//! `gss_acquire_cred_from`, which `libgssapi` does not wrap. Without it, a keytab could be named only for the whole process.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use libgssapi::credential::Cred;
use libgssapi::error::{Error, MajorFlags};
use libgssapi_sys::{
    _GSS_C_INDEFINITE, GSS_C_INITIATE, GSS_C_NT_USER_NAME, gss_acquire_cred_from, gss_buffer_desc,
    gss_import_name, gss_key_value_element_desc, gss_key_value_set_desc, gss_name_t, gss_release_name,
};

/// `store` has MIT's options for a credential store, such as `ccache` and `client_keytab`.
pub(super) fn acquire(principal: Option<&str>, store: &[(&CStr, String)]) -> Result<Cred, Error> {
    let name = principal.map(Imported::new).transpose()?;
    let values: Result<Vec<_>, _> = store.iter().map(|(_, value)| CString::new(&**value)).collect();
    let values = values.map_err(|_| Error { major: MajorFlags::GSS_S_BAD_NAME, minor: 0 })?;
    let pairs = store.iter().zip(&values);
    let mut elements =
        Vec::from_iter(pairs.map(|((key, _), value)| gss_key_value_element_desc {
            key: key.as_ptr(),
            value: value.as_ptr(),
        }));
    let options = gss_key_value_set_desc { count: elements.len() as u32, elements: elements.as_mut_ptr() };
    let mut minor = 0;
    let mut credential = null_mut();
    // SAFETY: The name, the options and their strings outlive the call, which only reads them. A null name or set of
    // mechanisms asks for the default, and a null output is not written.
    let major = unsafe {
        gss_acquire_cred_from(
            &mut minor,
            name.as_ref().map_or(null_mut(), |name| name.0),
            _GSS_C_INDEFINITE,
            null_mut(),
            GSS_C_INITIATE as _,
            &options,
            &mut credential,
            null_mut(),
            null_mut(),
        )
    };
    check(major, minor)?;
    // SAFETY: The call succeeded, so this is a credential that nothing else owns.
    Ok(unsafe { Cred::from_c(credential) })
}

/// `libgssapi`'s own name does not give out its handle.
struct Imported(gss_name_t);

impl Imported {
    fn new(principal: &str) -> Result<Self, Error> {
        let mut text =
            gss_buffer_desc { length: principal.len(), value: principal.as_ptr().cast_mut().cast() };
        let mut minor = 0;
        let mut name = null_mut();
        // SAFETY: The call only reads the buffer, and copies it. The library never changes the name type's static.
        let major = unsafe { gss_import_name(&mut minor, &mut text, GSS_C_NT_USER_NAME, &mut name) };
        check(major, minor).map(|()| Self(name))
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: The name came from `gss_import_name`, and is released only here.
        unsafe { gss_release_name(&mut 0, &mut self.0) };
    }
}

fn check(major: u32, minor: u32) -> Result<(), Error> {
    if major == 0 { Ok(()) } else { Err(Error { major: MajorFlags::from_bits_retain(major), minor }) }
}
