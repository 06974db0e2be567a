"""The pages. Each module's `View` is found and registered under the module's name."""
