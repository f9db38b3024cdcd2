"""Seeded simulation of an organization's logs, with insider attacks and benign behaviour that resembles them."""
