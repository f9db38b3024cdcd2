salesforce-administration-granted:
  matching:
    Action: changedprofileforuser
    Display: Changed profile for user Bob from Standard User to System Administrator
  non_matching:
    Action: changedprofileforuser
    Display: Changed profile for user Bob from System Administrator to Standard User
salesforce-account-entered:
  matching: {Action: suOrgAdminLogin}
  non_matching: {Action: suOrgAdminLogout}
salesforce-accounts-deleted:
  matching: {Action: deactivateduser}
  non_matching: {Action: changedpassword}
  count: 10
salesforce-accounts-created:
  matching: {Action: createduser}
  non_matching: {Action: changedpassword}
  count: 10
salesforce-mfa-removed:
  matching: {Action: deleteTwoFactorInfo2, Display: Time-Based Token removed for bob@corp.example}
  non_matching: {Action: insertTwoFactorInfo2}
salesforce-identity-changed:
  matching: {Action: changedfederationid}
  non_matching: {Action: changedcommunitynickname}
salesforce-authentication-weakened:
  matching: {Action: profilePermChangedCustom, Display: 'Changed profile Sales: Multi-Factor Authentication
      for User Interface Logins was changed from enabled to disabled'}
  non_matching: {Action: profilePermChangedCustom, Display: 'Changed profile Sales: Multi-Factor Authentication
      for User Interface Logins was changed from disabled to enabled'}
salesforce-application-connected:
  matching: {Action: insertConnectedApplication}
  non_matching: {Action: insertConnectedAppSessionPolicy}
salesforce-reports-exported:
  matching: {Operation: ReportExported, ReportId: '00O5e000000{index}AAA'}
  non_matching: {Operation: ReportRunFromLightning, ReportId: '00O5e000000{index}AAA'}
  count: 15
