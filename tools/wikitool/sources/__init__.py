"""Source files: conversion, ingest and the record of editions."""
