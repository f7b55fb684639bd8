"""From a config, through work units and workers, to stored records."""
