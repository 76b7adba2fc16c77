pub use boxwood::boxed;
