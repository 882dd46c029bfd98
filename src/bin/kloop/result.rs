/// The tool only prints its errors, so any will do.
pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
