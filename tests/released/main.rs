//! Programs written against the public API, which every later release must pass unedited.

mod server;
mod service;
mod service_test;
