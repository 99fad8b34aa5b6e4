"""Makes an editable install include the aliases too. Every other setting is in `pyproject.toml`."""

from setuptools import Distribution, setup


class WithDataFiles(Distribution):
    def has_data(self) -> bool:
        """An editable build asks this, where a wheel's asks `has_data_files`."""
        return True


setup(distclass=WithDataFiles)
