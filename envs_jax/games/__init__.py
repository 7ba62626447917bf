"""The three domains of Mahjourian and Stone."""
