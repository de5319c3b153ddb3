"""Headless browsers, through their own drivers. Nothing is downloaded."""

import os
import shutil

DRIVERS = {"chromium": "chromedriver", "firefox-esr": "geckodriver"}


def is_installed(program):
    return bool(shutil.which(program) and shutil.which(DRIVERS[program]))


def launch(program):
    from selenium import webdriver

    if program == "chromium":
        kind, options, service = webdriver.Chrome, webdriver.ChromeOptions(), webdriver.ChromeService
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    else:
        kind, options, service = webdriver.Firefox, webdriver.FirefoxOptions(), webdriver.FirefoxService
        flags = []
    options.binary_location = shutil.which(program)
    for flag in ("--headless", *flags):
        options.add_argument(flag)
    return kind(options=options, service=service(shutil.which(DRIVERS[program])))
