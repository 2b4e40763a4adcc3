"""Readers that extract the text from HTML, MediaWiki dumps and subtitles."""
