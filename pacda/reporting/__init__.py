"""From stored records to tables and tests."""
